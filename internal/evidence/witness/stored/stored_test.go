package stored

import (
	"bytes"
	"fmt"
	"testing"

	"binlogmend/internal/mysql/binlog"
)

const definition = "CREATE TABLE `t` (\n `id` int(11) NOT NULL COMMENT 'KEY (x), ENGINE=CSV',\n `key` varchar(9),\n PRIMARY KEY (`id`),\n" +
	" UNIQUE KEY `u` (`key`(3),`id`),\n KEY `k` (`key`,`id`) USING BTREE,\n FULLTEXT KEY `f` (`key`),\n" +
	" CONSTRAINT `c` FOREIGN KEY (`id`) REFERENCES `p` (`id`) ON DELETE SET NULL\n) ENGINE=MRG_MyISAM DEFAULT CHARSET=latin1 UNION=(`a`,`e`.`b`)"

func emptyTable() *Table {
	return &Table{Name: binlog.TableName{Database: "d", Name: "t"}, Columns: []Column{{Name: "id"}, {Name: "key"}}}
}

func TestDefine(t *testing.T) {
	table := emptyTable()
	err := table.Define(definition)
	got := fmt.Sprint(table.Engine, table.Indexes, table.Parts, table.ForeignKeys, table.Cascades, err)
	if want := "mrg_myisam[{[0] true false} {[1 0] true true} {[1 0] false false}] [d.a e.b] [{[0] d.p [id]}] true <nil>"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func FuzzDefine(f *testing.F) {
	f.Add(definition)
	f.Fuzz(func(t *testing.T, create string) {
		table := emptyTable()
		_ = table.Define(create)
		for _, index := range table.Indexes {
			for _, column := range index.Columns {
				if column < 0 || column >= len(table.Columns) {
					t.Errorf("an index has column %d", column)
				}
			}
		}
	})
}

func TestKeysJoinOnlyWhatTheCollationDoes(t *testing.T) {
	for _, c := range []struct {
		collation, a, b string
		equal           bool
	}{
		{"latin1_swedish_ci", "Ab  ", "aB", true},
		{"utf8_general_ci", "Café Ж", "cafe ж", true},
		{"utf8_swedish_ci", "å", "a", false},
		{"latin1_swedish_ci", "\xc9\xfc\xc5", "ey\xe5", true},
		{"latin1_swedish_ci", "\xe5", "a", false},
		{"cp1251_general_ci", "Bob", "bob", true},
		{"latin7_general_ci", "T", "t", false},
		{"utf8_bin", "a ", "a", true},
		{"utf8_bin", "A", "a", false},
		{"utf8_turkish_ci", "I", "i", false},
		{"sjis_japanese_ci", "\x83A", "\x83a", false},
		{"ucs2_general_ci", "\x01A", "\x01a", false},
		{"utf8mb4_nopad_bin", "a ", "a", false},
		{"", "a\x00", "a", false},
	} {
		column := NewColumn("s", "varchar(9)", c.collation, "YES", "")
		if bytes.Equal(column.AsKey([]byte(c.a)), column.AsKey([]byte(c.b))) != c.equal {
			t.Errorf("%+v", c)
		}
	}
}

func TestRecordsKeepTheirColumnsApart(t *testing.T) {
	seen := map[Fingerprint]int{}
	for n, forms := range [][][]byte{{[]byte("ab"), {}}, {[]byte("a"), []byte("b")}, {{}, []byte("ab")}, {nil, []byte("ab")}} {
		var r Record
		for _, form := range forms {
			if form == nil {
				r.AddNull()
			} else {
				r.Add(form)
			}
		}
		if form, null := r.Form(0); !bytes.Equal(form, forms[0]) || null != (forms[0] == nil) {
			t.Errorf("record %d starts with %q, %t", n, form, null)
		}
		seen[r.Fingerprint()] = n
	}
	if len(seen) != 4 {
		t.Errorf("only records %v differ", seen)
	}
}
