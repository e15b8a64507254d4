package detour_test

import (
	"testing"

	"binlogmend/internal/stream/detour"
)

// Replicas store these names, so none may ever change.
func TestStoredNames(t *testing.T) {
	for text, name := range map[string]detour.Name{
		"mysql-bin.0-detour-000042-1183":            {Start: position("mysql-bin.000042:1183")},
		"mysql-bin.0-detour-000042-1183-9f3a61c0":   {Start: position("mysql-bin.000042:1183"), Digest: 0x9f3a61c0},
		"mysql-bin.0-detour-000042-1183-00000010":   {Start: position("mysql-bin.000042:1183"), Digest: 16},
		"db1.example-bin.0-detour-1000000-12345678": {Start: position("db1.example-bin.1000000:12345678")},
		"b.0-detour-000001-5000000000":              {Start: position("b.000001:5000000000")},
	} {
		if got, ok := detour.Parse(text); name.String() != text || got != name || !ok {
			t.Errorf("%+v is written as %s, and %s is read as %+v", name, name, text, got)
		}
		if text >= name.Start.File {
			t.Errorf("%s does not sort before %s", text, name.Start.File)
		}
	}
}

func TestOtherNamesAreNoDetours(t *testing.T) {
	for _, text := range []string{
		"", "mysql-bin.000042", ".0-detour-000042-1183", "b.0-detour-000042", "b.0-detour-000042-01183", "b.0-detour-000042-1183-",
		"b.0-detour-000042-1183-00000000", "b.0-detour-000042-1183-9F3A61C0", "b.0-detour-000042-1183\n", "b.0-detour-1-99999999999999999999",
	} {
		if name, ok := detour.Parse(text); ok {
			t.Errorf("%q is read as %+v", text, name)
		}
	}
}

func FuzzName(f *testing.F) {
	f.Add("mysql-bin.0-detour-000042-1183-9f3a61c0", uint32(1183), uint32(7))
	f.Fuzz(func(t *testing.T, text string, offset, digest uint32) {
		name, ok := detour.Parse(text)
		if !ok {
			return
		}
		name.Start.Offset, name.Digest = uint64(offset), digest
		if again, ok := detour.Parse(name.String()); again != name || !ok {
			t.Errorf("%+v is written as %s, which is read as %+v", name, name, again)
		}
	})
}
