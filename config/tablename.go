package config

import "fmt"

// ParseTable reads a table as Table.String writes it, for a command's flag.
func ParseTable(text string) (Table, error) {
	parts := tablePattern.FindStringSubmatch(text)
	if parts == nil {
		return Table{}, fmt.Errorf("%q is no table: write database.table, such as shop.orders or 'shop.`odd name`'", text)
	}
	database, _ := unquoteName(parts[1])
	name, _ := unquoteName(parts[2])
	return Table{database, name}, nil
}
