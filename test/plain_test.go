package test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"
)

// A change of state is a statement of its own. Only an error may be assigned in a header.
func TestNoHeaderChangesState(t *testing.T) {
	files, headers := token.NewFileSet(), 0
	err := filepath.WalkDir("..", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") {
			return err
		}
		file, err := parser.ParseFile(files, path, nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		for node := range ast.Preorder(file) {
			if header := headerOf(node); header != nil {
				headers++
				if changesState(header) {
					t.Errorf("%s: make this assignment a statement of its own", files.Position(header.Pos()))
				}
			}
		}
		return nil
	})
	if err != nil || headers == 0 {
		t.Fatalf("read %d headers: %v", headers, err)
	}
}

func headerOf(node ast.Node) ast.Stmt {
	switch statement := node.(type) {
	case *ast.IfStmt:
		return statement.Init
	case *ast.SwitchStmt:
		return statement.Init
	case *ast.TypeSwitchStmt:
		return statement.Init
	}
	return nil
}

func changesState(header ast.Stmt) bool {
	assignment, assigns := header.(*ast.AssignStmt)
	if !assigns {
		return true // such as n++, or a call
	}
	if assignment.Tok == token.DEFINE {
		return false
	}
	for _, target := range assignment.Lhs {
		if name, plain := target.(*ast.Ident); !plain || name.Name != "err" && name.Name != "_" {
			return true
		}
	}
	return false
}
