package config

import (
	"crypto/sha1"
	"encoding/hex"
	"fmt"
	"net/netip"
	"slices"
)

// Account is a login with which replicas may read from the proxy.
type Account struct {
	User string
	Hash []byte // SHA1(SHA1(password)); empty for an empty password

	queries  bool
	password string // kept only for queries
	from     []netip.Prefix
	ignores  []pattern
}

// Allows says whether the account may log in from an address.
func (a Account) Allows(address netip.Addr) bool {
	address = address.Unmap().WithZone("")
	return len(a.from) == 0 || slices.ContainsFunc(a.from, func(p netip.Prefix) bool { return p.Contains(address) })
}

// Queries says whether the account's other statements go to the primary, and gives the password to log in there.
func (a Account) Queries() (password string, allowed bool) { return a.password, a.queries }

// Ignores says whether the account's replicas filter a table out.
func (a Account) Ignores(database, table string) bool {
	return slices.ContainsFunc(a.ignores, func(p pattern) bool { return p.matches(database, table) })
}

func parseAccounts(v value) (accounts []Account) {
	lines := map[string]int{}
	for _, item := range v.list() {
		s := item.section()
		user := s.need("user", "add the name that replicas give as MASTER_USER")
		a := Account{User: user.text(), Hash: s.passwordHash()}
		if first, twice := lines[a.User]; twice {
			user.refuse(fmt.Sprintf("already has an account on line %d: merge the two, or use another name", first))
		}
		lines[a.User] = user.line
		from := s.get("from")
		for _, entry := range from.list() {
			a.from = append(a.from, entry.addressRange())
		}
		if from.present() && len(a.from) == 0 {
			from.fail("is empty: list addresses or ranges, or remove the key to allow all")
		}
		for _, entry := range s.get("ignores").list() {
			a.ignores = append(a.ignores, entry.pattern())
		}
		a.queries = s.get("queries").boolean(false)
		if a.queries {
			a.password = s.loginPassword("to the primary, as queries: true needs")
		}
		accounts = append(accounts, a)
	}
	return accounts
}

// passwordHash takes a *HASH for what it is under any of the keys, so that it can come from a file too.
func (s section) passwordHash() []byte {
	password, from := s.password()
	if hashPattern.MatchString(password) {
		hash, _ := hex.DecodeString(password[1:])
		return hash
	}
	if from.key == s.pathOf("password_hash") {
		from.fail("must be a star and 40 hexadecimal digits, as SELECT PASSWORD('...') prints with old_passwords=0")
	}
	if password == "" {
		return nil
	}
	once := sha1.Sum([]byte(password))
	twice := sha1.Sum(once[:])
	return twice[:]
}
