// Package corpus gives tests the captures in testdata/corpus: binlogs that a
// primary with the bug wrote, each with the SQL behind it and the right answer.
package corpus

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// Case is one capture.
type Case struct {
	Name     string
	Dir      string
	Scenario string      // the SQL that was run
	Rows     []RowsEvent // the right answer for each Rows event
	Tables   string      // tables.tsv: every row at the end, sorted
}

// RowsEvent is one line of rows.tsv.
type RowsEvent struct {
	File        string
	Start       uint64
	Kind        string // write, update or delete
	LoggedID    uint64
	BytesDecide bool
	Tables      []string // database.table, for each row
}

// File is one binlog file.
type File struct {
	Name string
	Data []byte
}

// Root is the top of the repository, found from the working directory.
func Root() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for {
		if _, err := os.Stat(filepath.Join(dir, "testdata", "corpus", "healthy")); err == nil {
			return dir, nil
		}
		if dir == filepath.Dir(dir) {
			return "", errors.New("no testdata/corpus here or above: run inside the repository")
		}
		dir = filepath.Dir(dir)
	}
}

// Load reads the case with that name: one of the corpus, or such as apps/links or faults/lost-events.
func Load(name string) (Case, error) {
	root, err := Root()
	if err != nil {
		return Case{}, err
	}
	dir := filepath.Join(root, "testdata", "corpus", name)
	if strings.Contains(name, "/") {
		dir = filepath.Join(root, "testdata", name)
	}
	scenario, scenarioErr := os.ReadFile(filepath.Join(dir, "scenario.sql"))
	tables, tablesErr := os.ReadFile(filepath.Join(dir, "tables.tsv"))
	answers, answersErr := os.ReadFile(filepath.Join(dir, "rows.tsv"))
	if scenarioErr == nil && strings.HasPrefix(name, "faults/") { // they have no rows.tsv, and not all have tables
		return Case{Name: name, Dir: dir, Scenario: string(scenario), Tables: string(tables)}, nil
	}
	if err := errors.Join(scenarioErr, tablesErr, answersErr); err != nil {
		return Case{}, err
	}
	rows, err := parseRows(string(answers))
	if err != nil {
		return Case{}, fmt.Errorf("%s/rows.tsv: %w", name, err)
	}
	return Case{Name: name, Dir: dir, Scenario: string(scenario), Rows: rows, Tables: string(tables)}, nil
}

// LoadAll reads every case of the corpus, in the order of their names.
func LoadAll() ([]Case, error) { return loadFolder("corpus") }

// LoadApps reads every application's capture, in the order of their names.
func LoadApps() ([]Case, error) { return loadFolder("apps") }

func loadFolder(folder string) ([]Case, error) {
	root, err := Root()
	if err != nil {
		return nil, err
	}
	scenarios, err := filepath.Glob(filepath.Join(root, "testdata", folder, "*", "scenario.sql"))
	if err != nil {
		return nil, err
	}
	cases := make([]Case, len(scenarios))
	for i, scenario := range scenarios {
		cases[i], err = Load(strings.TrimPrefix(folder+"/"+filepath.Base(filepath.Dir(scenario)), "corpus/"))
		if err != nil {
			return nil, err
		}
	}
	slices.SortFunc(cases, func(a, b Case) int { return strings.Compare(a.Name, b.Name) })
	return cases, nil
}

func parseRows(text string) ([]RowsEvent, error) {
	var events []RowsEvent
	for i, line := range strings.Split(strings.TrimSuffix(text, "\n"), "\n")[1:] {
		fields := strings.Split(line, "\t")
		if len(fields) != 6 {
			return nil, fmt.Errorf("line %d has %d fields, not 6", i+2, len(fields))
		}
		start, startErr := strconv.ParseUint(fields[1], 10, 64)
		id, idErr := strconv.ParseUint(fields[3], 10, 64)
		if err := errors.Join(startErr, idErr); err != nil {
			return nil, fmt.Errorf("line %d: %w", i+2, err)
		}
		events = append(events, RowsEvent{
			File: fields[0], Start: start, Kind: fields[2], LoggedID: id,
			BytesDecide: fields[4] == "yes", Tables: strings.Split(fields[5], ","),
		})
	}
	return events, nil
}

// BytesDecide tells whether the bytes alone decide the table of every row.
func (c Case) BytesDecide() bool {
	return !slices.ContainsFunc(c.Rows, func(e RowsEvent) bool { return !e.BytesDecide })
}

// Binlogs reads the case's files in order, unpacking those that are gzipped.
func (c Case) Binlogs() ([]File, error) {
	paths, err := filepath.Glob(filepath.Join(c.Dir, "mysql-bin.0*"))
	if err != nil {
		return nil, err
	}
	files := make([]File, len(paths))
	for i, path := range paths {
		name, packed := strings.CutSuffix(filepath.Base(path), ".gz")
		data, err := os.ReadFile(path)
		if err == nil && packed {
			data, err = gunzip(data)
		}
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", path, err)
		}
		files[i] = File{name, data}
	}
	return files, nil
}

func gunzip(data []byte) ([]byte, error) {
	r, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(r)
}

// Get is Load for tests.
func Get(t testing.TB, name string) Case {
	t.Helper()
	c, err := Load(name)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// All is LoadAll for tests.
func All(t testing.TB) []Case {
	t.Helper()
	cases, err := LoadAll()
	if err != nil {
		t.Fatal(err)
	}
	return cases
}

// Decided lists the cases that the bytes alone decide.
func Decided(t testing.TB) []Case {
	t.Helper()
	return slices.DeleteFunc(All(t), func(c Case) bool { return !c.BytesDecide() })
}

// Undecided lists the cases that the bytes alone do not decide.
func Undecided(t testing.TB) []Case {
	t.Helper()
	return slices.DeleteFunc(All(t), Case.BytesDecide)
}

// Files is Binlogs for tests.
func (c Case) Files(t testing.TB) []File {
	t.Helper()
	files, err := c.Binlogs()
	if err != nil {
		t.Fatal(err)
	}
	return files
}

// Unpack writes the case's files to a new temporary folder, and returns their paths.
func (c Case) Unpack(t testing.TB) []string {
	t.Helper()
	dir := t.TempDir()
	var paths []string
	for _, file := range c.Files(t) {
		path := filepath.Join(dir, file.Name)
		if err := os.WriteFile(path, file.Data, 0o600); err != nil {
			t.Fatal(err)
		}
		paths = append(paths, path)
	}
	return paths
}
