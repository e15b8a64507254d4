package e2e

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"binlogmend/test/testbed"
)

// twinsCase is a little history of the twins a and b. Statements are divided by " | ".
type twinsCase struct {
	name            string
	columns, engine string // by default a key and a number, in InnoDB
	setup           string // which the replica gets before the first doubt
	onReplica       string
	work            string
	ownTriggers     bool // the setup has them, so the twins are not entangled
	equivalent      bool
	viaMerge        bool     // equivalent where the primary maps the parts too, as 5.1 does not
	cause           string   // if something is to be left
	proved          int      // statements, beside those
	mentions        []string // in the reason for that
}

const (
	noKey       = "id INT NOT NULL, v INT"
	nullableKey = "id INT NOT NULL, v INT, UNIQUE (v)"
	oneOfEach   = "INSERT INTO a VALUES (1, 1) | INSERT INTO b VALUES (2, 2)"
	cameAndWent = "INSERT INTO a VALUES (5, 5) | DELETE FROM a WHERE id = 5"
	asStatement = " | SET binlog_format = STATEMENT | "
	oldPart     = "CREATE TABLE old LIKE a | INSERT INTO old VALUES (5, 0) | "
	aIsAPart    = oldPart + "CREATE TABLE m (id INT PRIMARY KEY, v INT) ENGINE=MERGE UNION=(a, old)"
	bMerges     = oldPart + "CREATE TABLE recent LIKE a | ALTER TABLE b ENGINE=MERGE UNION=(old, recent) INSERT_METHOD=LAST | FLUSH LOCAL TABLES"
	everyType   = `id INT UNSIGNED ZEROFILL NOT NULL, t TINYINT, s SMALLINT UNSIGNED, m MEDIUMINT, g BIGINT UNSIGNED, d DECIMAL(30,10), z DECIMAL(5,2) ZEROFILL,
		f FLOAT, f2 FLOAT(7,3), x DOUBLE, x2 DOUBLE(20,5), bits BIT(13), bits2 BIT(64), y YEAR, dt DATE, tm TIME, dtm DATETIME, ts TIMESTAMP NULL,
		e ENUM('x','y'), st SET('p','q','r'), c CHAR(5), cu CHAR(100) CHARACTER SET utf8, c2 CHAR(4) CHARACTER SET ucs2, bn BINARY(4), vb VARBINARY(9),
		vj VARCHAR(9) CHARACTER SET sjis, v2 VARCHAR(300) CHARACTER SET ucs2, tx TEXT, bl MEDIUMBLOB, p POINT`
	everyValue = `(7, -128, 65535, -8388608, 18446744073709551615, -12345678901234567890.01234567, 1.5, 0.1, 1234.567, 0.1e0 + 0.2e0, 1.00001, b'1010101010101',
		0xFFFFFFFFFFFFFFFF, 2155, '2010-12-31', '-838:59:59', '9999-12-31 23:59:59', '2010-10-31 02:30:00', 'y', 'p,r', 'é ', 'ж', 'a ', 0x6100, 0x200020, 0x835C, 'a ', '', 0xFF00, GeomFromText('POINT(1 2)')),
		(8, 0, 0, 0, 0, 0, 0, -3.4e38, 0, 2.2250738585072014e-308, -0.5, 0, 0, 0, 0, 0, 0, 0, 'nothing', '', '', '', '', '', '', '', '', '', '', NULL),
		(9, NULL, NULL, NULL, NULL, NULL, NULL, 1e-45, NULL, 1.79769313486231e308, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL)`
)

// misspelt makes a table whose name is UTF-8 from a client that calls it latin1. A write to it changes a.
const misspelt = "SET NAMES latin1 | CREATE TABLE `é` (n INT) | CREATE TRIGGER o AFTER INSERT ON `é` FOR EACH ROW UPDATE a SET id = 3"

// spelt is the same in UTF-8.
const spelt = "CREATE TABLE `é` (n INT) | CREATE TRIGGER o AFTER INSERT ON `é` FOR EACH ROW UPDATE a SET id = 3"

// calledAs has a function that changes a called by another name, in a write that is logged as a statement.
func calledAs(own, written, charset string) twinsCase {
	return twinsCase{name: fmt.Sprintf("the function %s called as %q", own, written), cause: "statement", mentions: []string{"copied w.a"},
		setup: "CREATE TABLE other (n INT) | CREATE FUNCTION `" + own + "`() RETURNS INT BEGIN UPDATE a SET id = 3; RETURN 1; END",
		work:  oneOfEach + asStatement + "SET NAMES " + charset + " | INSERT INTO other VALUES (`" + written + "`())"}
}

const childOfB = "CREATE TABLE child (n BIGINT, m INT, o INT, FOREIGN KEY (m) REFERENCES b (id)) ENGINE=InnoDB"

const cascadingChildOfB = "CREATE TABLE child (n BIGINT, m INT, o INT, FOREIGN KEY (m) REFERENCES b (id) ON DELETE CASCADE) ENGINE=InnoDB"

// linked makes link tables of the twins: a by id and v, and b by the columns given.
func linked(user, post string) string {
	const keys = " | ALTER TABLE %s ADD FOREIGN KEY (%s) REFERENCES users (n), ADD FOREIGN KEY (%s) REFERENCES posts (n)"
	return "CREATE TABLE users (n INT PRIMARY KEY) ENGINE=InnoDB | CREATE TABLE posts LIKE users | INSERT INTO users VALUES (5), (6) | INSERT INTO posts VALUES (5), (6)" +
		fmt.Sprintf(keys, "a", "id", "v") + fmt.Sprintf(keys, "b", user, post)
}

const linkCameAndWent = "INSERT INTO users VALUES (7) | INSERT INTO a VALUES (7, 5) | DELETE FROM a | DELETE FROM users WHERE n = 7"

// attempting makes a function that goes on if a foreign key refuses its write. A call of it is attempt.
func attempting(write string) string {
	return " | CREATE TABLE jobs (ok INT, x INT, y INT, z INT) ENGINE=InnoDB | CREATE FUNCTION f() RETURNS INT DETERMINISTIC " +
		"BEGIN DECLARE CONTINUE HANDLER FOR 1451, 1452 RETURN 0; " + write + "; RETURN 1; END"
}

const attempt = asStatement + "INSERT INTO jobs (ok) VALUES (f()) | SET binlog_format = ROW | "

// partitioned leaves a table room for one id.
func partitioned(table string, id int) string {
	return fmt.Sprintf("ALTER TABLE %s PARTITION BY LIST (id) (PARTITION one VALUES IN (%d))", table, id)
}

// copyOfB is a trigger that does something, and then copies a new row of b to a.
func copyOfB(first string) string {
	return "CREATE TRIGGER copy AFTER INSERT ON b FOR EACH ROW BEGIN " + first + " INSERT INTO a VALUES (NEW.id, NEW.v); END"
}

// apart puts two values that SQL takes for equal into different tables.
func apart(name, columns, first, second string) twinsCase {
	return twinsCase{name: name, columns: columns, work: fmt.Sprintf("INSERT INTO b VALUES (%s) | INSERT INTO a VALUES (%s)", first, second)}
}

// passesBy has a value come and go in b, which a replica would mistake for the one that a holds.
// As a is a parent, the reading through it would otherwise be preferred.
func passesBy(name, typeInA, held, typeInB, passing string) twinsCase {
	child := " | CREATE TABLE child (k " + typeInA + ", FOREIGN KEY (k) REFERENCES a (k)) ENGINE=InnoDB"
	return twinsCase{name: name, columns: "k " + typeInA + " PRIMARY KEY", equivalent: true,
		setup: "ALTER TABLE b MODIFY k " + typeInB + " | INSERT INTO a VALUES (" + held + ")" + child, work: "INSERT INTO b VALUES (" + passing + ") | DELETE FROM b"}
}

// lookalike has a value of the column n come and go, beside a row in both twins that a 5.1 replica would take for it.
func lookalike(name, engine, columns, held, passing string) twinsCase {
	const insert = "INSERT INTO %s (n, s) VALUES (%s, 'x')"
	return twinsCase{name: name, engine: engine, columns: columns + ", s VARCHAR(9) NOT NULL", cause: "table", mentions: []string{"look-alike"},
		setup: fmt.Sprintf(insert+" | "+insert, "a", held, "b", held), work: fmt.Sprintf(insert, "b", passing) + " | DELETE FROM b WHERE n <=> " + passing}
}

// unholdable has a value come and go that a replica might not keep as it is in either twin.
func unholdable(name, column, value string) twinsCase {
	return twinsCase{name: name, columns: column + " NOT NULL", cause: "table", mentions: []string{"cannot hold"},
		work: "SET sql_mode = 'ALLOW_INVALID_DATES' | INSERT INTO b VALUES (" + value + ") | DELETE FROM b"}
}

// fitsOnlyA has the member w come and go in a, which is not safe either: the replica has a column more there.
func fitsOnlyA(name, typeInA, typeInB string) twinsCase {
	return twinsCase{name: name, columns: "e " + typeInA + " NOT NULL", onReplica: "ALTER TABLE a ADD x INT", cause: "table", mentions: []string{"cannot hold"},
		setup: "ALTER TABLE b MODIFY e " + typeInB + " NOT NULL", work: "INSERT INTO a VALUES ('w') | DELETE FROM a"}
}

// throughMerge has a statement empty or copy a while a row that may be its own is there.
func throughMerge(name, setup, statement string) twinsCase {
	return twinsCase{name: name, engine: "MyISAM", setup: setup, cause: "ddl", mentions: []string{"MERGE"},
		work: "INSERT INTO b VALUES (6, 6) | " + statement + " | DELETE FROM b"}
}

// byKey has a row of each twin found by a key of some type.
func byKey(columnType, first, second string) twinsCase {
	return twinsCase{name: "a key of " + columnType, columns: "k " + columnType + " NOT NULL, v INT, PRIMARY KEY (k)",
		setup: fmt.Sprintf("INSERT INTO b VALUES (%s, 1)", first),
		work:  fmt.Sprintf("INSERT INTO a VALUES (%s, 1), (%s, 1) | UPDATE b SET v = 2", first, second)}
}

var twinsCases = []twinsCase{
	{name: "every type", columns: everyType, equivalent: true, work: "SET time_zone = '+05:30' | INSERT INTO b VALUES " + everyValue + " | INSERT INTO a SELECT * FROM b WHERE id < 9 | UPDATE b SET t = 1 WHERE id = 7"},
	{name: "every type in MyISAM", columns: everyType, equivalent: true, engine: "MyISAM", work: "INSERT INTO b VALUES " + everyValue + " | INSERT INTO a SELECT * FROM b WHERE id > 7"},
	apart("letter case", "s VARCHAR(9) PRIMARY KEY", "'abc'", "'ABC'"),
	apart("trailing spaces", "s VARCHAR(9), KEY (s)", "'abc'", "'abc '"),
	apart("a double's last bit", "x DOUBLE", "0.1e0 + 0.2e0", "0.3e0"),
	apart("a float's last bit", "x FLOAT", "16777215", "16777214"),
	apart("NULL and empty", "s TEXT", "NULL", "''"),
	byKey("TIMESTAMP DEFAULT 0", "'2010-10-31 02:30:00'", "0"),
	byKey("DATETIME", "'2010-00-00 01:02:03'", "'2010-01-02'"),
	byKey("DECIMAL(20,5)", "-123456789012345.00001", "0"),
	byKey("BIGINT UNSIGNED", "18446744073709551615", "18446744073709551614"),
	byKey("BINARY(4)", "0x6100", "0x2020"),
	byKey("CHAR(4) CHARACTER SET ucs2", "'É'", "''"),
	byKey("VARCHAR(9) CHARACTER SET utf8 COLLATE utf8_bin", "'ж''\\\\'", "'Ж'"),
	byKey("ENUM('2','1')", "'1'", "'2'"),
	byKey("TIME", "'-10:00:00'", "'100:00:00'"),
	{name: "a key of two columns with NULL", columns: "id INT, v INT, UNIQUE (id, v)", work: "INSERT INTO b VALUES (1, NULL), (1, NULL), (NULL, 2) | INSERT INTO a VALUES (1, 2)"},

	{name: "a row that came and went", work: cameAndWent, equivalent: true},
	{name: "its key is taken in the other twin", setup: "INSERT INTO a VALUES (5, 0)", work: "INSERT INTO b VALUES (5, 5) | DELETE FROM b"},
	{name: "its key is taken in another case", columns: "s VARCHAR(9) PRIMARY KEY", setup: "INSERT INTO a VALUES ('X ')", work: "INSERT INTO b VALUES ('x') | DELETE FROM b"},
	{name: "the same in another collation", columns: "s VARCHAR(9) CHARACTER SET cp1251 PRIMARY KEY", setup: "INSERT INTO a VALUES ('Bob')", work: "INSERT INTO b VALUES ('bob') | DELETE FROM b"},
	{name: "its key is taken without the accent", columns: "s VARCHAR(9) CHARACTER SET utf8 PRIMARY KEY", setup: "INSERT INTO a VALUES ('cafe')", work: "INSERT INTO b VALUES ('CAFÉ') | DELETE FROM b"},
	{name: "a 0 that AUTO_INCREMENT would replace", setup: "ALTER TABLE a MODIFY id INT AUTO_INCREMENT", work: "INSERT INTO b VALUES (0, 5) | DELETE FROM b", equivalent: true},
	{name: "NULL in the key by which a replica finds a row", columns: nullableKey, setup: "INSERT INTO a VALUES (1, NULL)",
		work: "INSERT INTO b VALUES (2, NULL) | DELETE FROM b", cause: "table", mentions: []string{"no primary key"}},
	{name: "the same where one twin has a primary key", columns: nullableKey, setup: "INSERT INTO a VALUES (1, NULL) | ALTER TABLE b ADD PRIMARY KEY (id)",
		work: "INSERT INTO b VALUES (2, NULL) | DELETE FROM b", equivalent: true},
	{name: "the same with no NULL", columns: nullableKey, setup: "INSERT INTO a VALUES (1, NULL)", work: cameAndWent, equivalent: true},
	lookalike("a 0 beside a NULL, with no key", "InnoDB", "n INT", "NULL", "0"),
	lookalike("a NULL beside a 0", "MyISAM", "n INT", "0", "NULL"),
	lookalike("a default beside a NULL", "InnoDB", "n INT DEFAULT 7", "NULL", "7"),
	lookalike("a NULL in the last of eight columns", "InnoDB", "a INT, b INT, c INT, d INT, e INT, f INT, g INT, n INT", "NULL", "0"),
	lookalike("a BIT beside another", "MyISAM", "n BIT(1) NOT NULL", "1", "0"),
	{name: "a look-alike in one twin", columns: "n INT, s VARCHAR(9) NOT NULL", setup: "INSERT INTO b VALUES (NULL, 'x') | CREATE INDEX s ON b (s) | " +
		"CREATE TABLE child (s VARCHAR(9), FOREIGN KEY (s) REFERENCES b (s)) ENGINE=InnoDB", work: "INSERT INTO a VALUES (0, 'x') | DELETE FROM a", equivalent: true},
	{name: "a NULL with no look-alike", columns: "n INT, s VARCHAR(9) NOT NULL", setup: "INSERT INTO a VALUES (0, 'y'), (NULL, 'y')",
		work: "INSERT INTO b VALUES (NULL, 'x') | DELETE FROM b", equivalent: true},
	{name: "a look-alike that could come early", columns: nullableKey, cause: "table", proved: 1, setup: "INSERT INTO a VALUES (1, 7) | INSERT INTO b VALUES (1, 7), (2, NULL)",
		work: "UPDATE a SET v = NULL | DELETE FROM b WHERE id = 2 | UPDATE b SET v = NULL"},
	{name: "the same with no key", columns: "n INT, s VARCHAR(9) NOT NULL", cause: "table", proved: 1, setup: "INSERT INTO a VALUES (7, 'x') | INSERT INTO b VALUES (7, 'x'), (NULL, 'x')",
		work: "UPDATE a SET n = 0 | DELETE FROM b WHERE n IS NULL | UPDATE b SET n = 0"},
	{name: "a look-alike that could stay", columns: "n INT, s VARCHAR(9) NOT NULL", cause: "table", proved: 1,
		setup: "ALTER TABLE b ADD PRIMARY KEY (s) | INSERT INTO a VALUES (0, 'x'), (NULL, 'x') | INSERT INTO b VALUES (0, 'x')",
		work:  "DELETE FROM a WHERE n = 0 | DELETE FROM a WHERE n IS NULL | INSERT INTO a VALUES (0, 'x')"},
	{name: "the same under a unique key", columns: nullableKey, cause: "table", proved: 1,
		setup: "ALTER TABLE b ADD PRIMARY KEY (id) | INSERT INTO a VALUES (1, NULL), (2, NULL) | INSERT INTO b VALUES (1, NULL)",
		work:  "DELETE FROM a WHERE id = 1 | DELETE FROM a WHERE id = 2 | INSERT INTO a VALUES (1, NULL)"},
	{name: "a column that the replica alone has", setup: "INSERT INTO a VALUES (1, 1) | INSERT INTO b VALUES (1, 1)", onReplica: "ALTER TABLE a ADD x INT | ALTER TABLE b ADD x INT",
		work: "DELETE FROM b | INSERT INTO b VALUES (1, 1)", cause: "table", mentions: []string{"on the replica alone"}},
	{name: "another number beside a NULL", columns: "n INT, m INT, s VARCHAR(9)", setup: "INSERT INTO a VALUES (NULL, 0, 'x'), (1, NULL, 'x')",
		work: "INSERT INTO b VALUES (1, 0, 'x') | DELETE FROM b", equivalent: true},
	{name: "a 0 beside a NULL in a row of fixed size", columns: "n INT, m INT", engine: "MyISAM", setup: "INSERT INTO a VALUES (NULL, 1)",
		work: "INSERT INTO b VALUES (0, 1) | DELETE FROM b", equivalent: true},
	passesBy("text that is no UTF-8", "VARCHAR(4) CHARACTER SET utf8", "'caf'", "VARCHAR(4) CHARACTER SET latin1", "'café'"),
	passesBy("text that is too long", "VARCHAR(3) CHARACTER SET utf8", "'abc'", "VARCHAR(9) CHARACTER SET latin1", "'abcdef'"),
	passesBy("a number that is no float", "FLOAT", "1.5", "INT", "-1"),
	unholdable("a date that a copy of the table would change", "d DATETIME", "'2010-02-30'"),
	unholdable("a date with no day", "d DATE", "'2010-02-00'"),
	{name: "dates that both can hold", columns: "d DATETIME NOT NULL, e DATE NOT NULL", work: "INSERT INTO b VALUES (0, 0), ('2012-02-29 23:59:59', '0001-01-01') | DELETE FROM b", equivalent: true},
	fitsOnlyA("a member that one ENUM lacks", "ENUM('x','y,''z','w')", "ENUM('x','y,''z')"),
	fitsOnlyA("a member that one SET lacks", "SET('x','y','w')", "SET('x','y')"),
	{name: "FULLTEXT as the only index", columns: "id INT NOT NULL, s VARCHAR(9) NOT NULL, FULLTEXT (s)", engine: "MyISAM",
		work: "INSERT INTO b VALUES (1, 'some words') | DELETE FROM b WHERE id = 1", cause: "table", mentions: []string{"FULLTEXT"}},
	{name: "UTF-8 that both can hold", columns: "s VARCHAR(4) CHARACTER SET utf8 PRIMARY KEY, e ENUM('é') CHARACTER SET utf8, x TEXT CHARACTER SET utf8",
		work: "INSERT INTO b VALUES ('café', 'é', 'жж') | DELETE FROM b", equivalent: true},
	{name: "a character set that is not checked", columns: "s VARCHAR(9) PRIMARY KEY", setup: "ALTER TABLE a CONVERT TO CHARACTER SET sjis",
		work: "INSERT INTO b VALUES ('café') | DELETE FROM b", cause: "table", mentions: []string{"character sets"}},
	{name: "a CSV twin", columns: "id INT NOT NULL, x DOUBLE NOT NULL", engine: "MyISAM", setup: "ALTER TABLE a ENGINE=CSV | " + partitioned("b", 5),
		work: "INSERT INTO b VALUES (5, 0.1e0 + 0.2e0) | DELETE FROM b", cause: "table", mentions: []string{"CSV"}},
	{name: "a MEMORY twin, which may be full", engine: "MyISAM", setup: "ALTER TABLE a ENGINE=MEMORY", onReplica: "ALTER TABLE b ADD x INT",
		work: "INSERT INTO b VALUES (5, 5) | DELETE FROM b WHERE id = 5", cause: "table", mentions: []string{"MEMORY"}},
	{name: "a row that every reading may lead out of the partitions", columns: "id INT NOT NULL, v INT NOT NULL, PRIMARY KEY (id, v)", cause: "table", mentions: []string{"partitions"},
		setup: "ALTER TABLE a PARTITION BY RANGE (v) (PARTITION low VALUES LESS THAN (100)) | INSERT INTO a VALUES (1, 1) | INSERT INTO b VALUES (1, 1)",
		work:  "UPDATE a SET v = 2 | UPDATE b SET v = 500 | UPDATE a SET v = 1 | UPDATE b SET v = 1"},
	{name: "a row for which one twin has no partition", setup: partitioned("a", 6), work: "INSERT INTO b VALUES (5, 5) | DELETE FROM b", equivalent: true},
	{name: "twins with different partitions", setup: partitioned("a", 6) + " | " + partitioned("b", 5), work: "INSERT INTO b VALUES (5, 5) | DELETE FROM b",
		cause: "table", mentions: []string{"partitions"}},
	{name: "twins with the same partitions", setup: partitioned("a", 5) + " | " + partitioned("b", 5), work: cameAndWent, equivalent: true},
	{name: "equal rows", columns: noKey, work: "INSERT INTO b VALUES (1, 1), (1, 1) | INSERT INTO a VALUES (1, 1) | DELETE FROM b LIMIT 1", equivalent: true},
	{name: "a swap of names", work: oneOfEach + " | RENAME TABLE a TO c, b TO a, c TO b | FLUSH LOCAL TABLES"},
	{name: "an online schema change", work: oneOfEach + " | INSERT INTO b VALUES (1, 1) | RENAME TABLE a TO old, b TO a | DROP TABLE old", equivalent: true},
	{name: "added columns and indexes", work: oneOfEach + " | ALTER TABLE a ADD x INT NOT NULL DEFAULT 3 FIRST, ADD INDEX (v), COMMENT 'c' | ALTER TABLE b ADD (y INT, z TEXT) | UPDATE a SET v = 9"},
	{name: "a plain index is dropped", setup: "CREATE INDEX i ON a (v)", work: cameAndWent + " | DROP INDEX i ON a", equivalent: true},
	{name: "a unique key is added later", work: cameAndWent + " | ALTER TABLE a ADD UNIQUE (v)", equivalent: true},
	{name: "widened columns", columns: "id INT PRIMARY KEY, s VARCHAR(3), c CHAR(2), x TINYTEXT",
		work: "INSERT INTO a VALUES (1, 'a', 'b', 'c') | INSERT INTO b VALUES (2, 'a', 'b', 'c') | " +
			"ALTER TABLE a MODIFY id BIGINT, MODIFY s VARCHAR(300), MODIFY c CHAR(9), MODIFY x TEXT | UPDATE a SET id = 1 << 40, s = 'longer'"},
	{name: "a widened AUTO_INCREMENT", columns: "id INT AUTO_INCREMENT PRIMARY KEY, v INT", work: oneOfEach + " | ALTER TABLE a MODIFY id BIGINT AUTO_INCREMENT"},
	{name: "a new twin that is altered while it is empty", ownTriggers: true, setup: strings.Join(testbed.Entangle("a", "b")[:3], " | "),
		work: "INSERT INTO a VALUES (1, 1) | DROP TABLE b | CREATE TABLE b (x TEXT, id BIGINT, v INT) ENGINE=InnoDB | ALTER TABLE b DROP x, MODIFY id INT | " +
			"ALTER TABLE b ADD PRIMARY KEY (id) | INSERT INTO a VALUES (2, 2)"},
	{name: "a renamed column", work: oneOfEach + " | ALTER TABLE a CHANGE v w INT"},
	{name: "a statement that reaches neither", setup: "CREATE TABLE other (n INT)", work: oneOfEach + asStatement + "INSERT INTO other VALUES (1)"},
	{name: "InnoDB rows that are logged and rolled back", setup: "CREATE TABLE m (x INT, y INT, z INT) ENGINE=MyISAM | INSERT INTO b VALUES (1, 1)", equivalent: true,
		work: "BEGIN | INSERT INTO a VALUES (2, 2), (9, 9) | DELETE FROM a WHERE id = 9 | SAVEPOINT s | UPDATE b SET v = 5 | DELETE FROM a | INSERT INTO m VALUES (1, 1, 1) | ROLLBACK TO s | UPDATE b SET v = 7 | COMMIT"},
	{name: "MyISAM rows that outlive a rollback", engine: "MyISAM", work: "BEGIN | " + oneOfEach + " | ROLLBACK"},

	{name: "a row that the replica lacks", setup: "INSERT INTO b VALUES (1, 1)", onReplica: "DELETE FROM b", work: "UPDATE b SET v = 2", cause: "drift", mentions: []string{"w.b has drifted in at least 1 row"}},
	{name: "a row that the replica has too many", columns: noKey, onReplica: "INSERT INTO a VALUES (1, 1), (1, 1)", work: "INSERT INTO b VALUES (1, 1)", cause: "drift", mentions: []string{"w.a has drifted"}},
	{name: "a table that the replica lacks", onReplica: "DROP TABLE b", work: oneOfEach, cause: "filter", mentions: []string{"no table w.b"}},
	{name: "a write as a statement", work: oneOfEach + asStatement + "UPDATE a SET id = 3", cause: "statement", mentions: []string{"logged as a statement"}},
	{name: "the same through a trigger", setup: "CREATE TABLE other (n INT) | CREATE TRIGGER o AFTER INSERT ON other FOR EACH ROW UPDATE a SET id = 3",
		work: oneOfEach + asStatement + "INSERT INTO other VALUES (1)", cause: "statement"},
	{name: "the same through a function", setup: "CREATE FUNCTION f() RETURNS INT BEGIN UPDATE a SET id = 3; RETURN 1; END",
		work: oneOfEach + asStatement + "DO f()", cause: "statement"},
	{name: "the same between apostrophes in a trigger", work: oneOfEach + asStatement + "INSERT INTO other VALUES (1)", cause: "statement", mentions: []string{"copied w.a"},
		setup: `CREATE TABLE other (n INT) | CREATE TRIGGER o AFTER INSERT ON other FOR EACH ROW BEGIN SET @x = 'it\'s'; UPDATE a SET id = 3; SET @x = 'it\'s'; END`},
	{name: "the same between apostrophes in a function", work: oneOfEach + asStatement + "DO f()", cause: "statement", mentions: []string{"copied w.a"},
		setup: "CREATE FUNCTION f() RETURNS INT BEGIN SET @x = 'it''s'; UPDATE a SET id = 3; RETURN LENGTH('it''s'); END"},
	{name: "a trigger with an apostrophe that reaches neither", work: oneOfEach + asStatement + "INSERT INTO other VALUES ('x')",
		setup: `CREATE TABLE other (s TEXT) | CREATE TRIGGER o BEFORE INSERT ON other FOR EACH ROW SET NEW.s = 'it\'s a'`},
	{name: "a write through a table that latin1 spells otherwise", cause: "statement", mentions: []string{"copied w.a"}, setup: misspelt,
		work: oneOfEach + asStatement + "SET NAMES latin1 | INSERT INTO `é` VALUES (1)"},
	{name: "the same from a trigger", cause: "statement", mentions: []string{"copied w.a"}, work: oneOfEach + asStatement + "INSERT INTO other VALUES (1)",
		setup: misspelt + " | CREATE TABLE other (n INT) | CREATE TRIGGER p AFTER INSERT ON other FOR EACH ROW INSERT INTO `é` VALUES (1)"},
	{name: "the same through a view", cause: "statement", mentions: []string{"not ASCII"}, work: oneOfEach + asStatement + "INSERT INTO latin VALUES (1)",
		setup: misspelt + " | CREATE VIEW latin AS SELECT * FROM `é` | GRANT SHOW VIEW ON w.latin TO " + testbed.User},
	{name: "a write in latin1 to a table that is dropped in UTF-8", cause: "statement", mentions: []string{"which was dropped"}, setup: spelt,
		work: oneOfEach + asStatement + "SET NAMES latin1 | INSERT INTO `\xe9` VALUES (1) | SET NAMES utf8 | DROP TABLE `é`"},
	{name: "a write in UTF-8 to a table that is dropped in latin1", cause: "statement", mentions: []string{"which was dropped"}, setup: spelt,
		work: oneOfEach + asStatement + "INSERT INTO `é` VALUES (1) | SET NAMES latin1 | DROP TABLE `\xe9`"},
	{name: "a write to one table that is not ASCII, and a drop of another", setup: spelt + " | CREATE TABLE `ü` (n INT)",
		work: oneOfEach + asStatement + "INSERT INTO `ü` VALUES (1) | DROP TABLE `é`"},
	{name: "a write in swe7", cause: "statement", mentions: []string{"cannot be read"}, setup: strings.ReplaceAll(spelt, "é", "ä"),
		work: oneOfEach + asStatement + "SET NAMES swe7 | INSERT INTO `{` VALUES (1)"},
	{name: "the same with its letter for a backtick", cause: "statement", mentions: []string{"cannot be read"}, setup: spelt,
		work: oneOfEach + asStatement + "SET NAMES swe7 | INSERT INTO ```` VALUES (1)"},
	{name: "a procedure in another script that nobody calls", work: oneOfEach + asStatement + "INSERT INTO other VALUES (1)",
		setup: "CREATE TABLE other (n INT) | CREATE PROCEDURE `архив`() UPDATE a SET id = 3 | CREATE PROCEDURE `归档数据`() UPDATE a SET id = 3"},
	calledAs("café", "cafe", "utf8"),
	calledAs("cafe", "CAFÉ", "utf8"),
	calledAs("cafe", "caf\xe9", "latin1"),
	{name: "a column that latin1 spells otherwise", setup: "SET NAMES latin1 | CREATE TABLE other (`é` INT)",
		work: oneOfEach + asStatement + "SET NAMES latin1 | INSERT INTO other (`é`) VALUES (1)"},
	{name: "a twin that is renamed in UTF-8", work: oneOfEach + " | RENAME TABLE a TO `é`, `é` TO a | FLUSH LOCAL TABLES"},
	{name: "a twin that is renamed in latin1", work: oneOfEach + " | SET NAMES latin1 | RENAME TABLE a TO `é`, `é` TO a", cause: "statement", mentions: []string{"not ASCII"}},
	{name: "a copy as a statement", setup: "CREATE TABLE other (" + noKey + ")",
		work: "INSERT INTO a VALUES (5, 5)" + asStatement + "INSERT INTO other SELECT * FROM a | SET binlog_format = ROW | DELETE FROM a", cause: "statement"},
	{name: "the same through a view that is swapped later", cause: "statement", mentions: []string{"w.near, which was dropped, renamed"},
		setup: "CREATE TABLE other (n BIGINT) | CREATE VIEW near AS SELECT COUNT(*) n FROM b | CREATE VIEW spare AS SELECT 0 n | CREATE VIEW far AS SELECT n FROM near | " +
			"GRANT SHOW VIEW ON w.far TO " + testbed.User,
		work: "INSERT INTO b VALUES (5, 5)" + asStatement + "INSERT INTO other SELECT n FROM far | SET binlog_format = ROW | DELETE FROM b | RENAME TABLE near TO old, spare TO near"},
	{name: "a view that cannot be seen", setup: "CREATE TABLE other (n BIGINT) | CREATE VIEW hidden AS SELECT 0 n",
		work: oneOfEach + asStatement + "INSERT INTO other SELECT n FROM hidden", cause: "statement", mentions: []string{"grant SHOW VIEW"}},
	{name: "a column that gains AUTO_INCREMENT", work: "INSERT INTO a VALUES (0, 1) | ALTER TABLE a MODIFY id INT AUTO_INCREMENT", cause: "ddl"},
	{name: "a new twin that is altered once it may have rows", ownTriggers: true, setup: strings.Join(testbed.Entangle("a", "b")[:3], " | "), cause: "ddl", proved: 1,
		work: "INSERT INTO a VALUES (1, 1) | DROP TABLE b | CREATE TABLE b LIKE a | INSERT INTO a VALUES (2, 2) | ALTER TABLE b DROP v"},
	{name: "a narrowed text", columns: "id INT PRIMARY KEY, v VARCHAR(9)", work: oneOfEach + " | ALTER TABLE a MODIFY v VARCHAR(8)", cause: "ddl"},
	{name: "TRUNCATE", work: oneOfEach + " | TRUNCATE b", cause: "ddl", mentions: []string{"TRUNCATE"}},
	{name: "a changed type", work: oneOfEach + " | ALTER TABLE a MODIFY v TINYINT", cause: "ddl", mentions: []string{"ALTER TABLE", "column v"}},
	{name: "a unique key that has gone", setup: "CREATE UNIQUE INDEX u ON a (v)", work: cameAndWent + " | DROP INDEX u ON a", cause: "table"},
	{name: "a dropped column", work: oneOfEach + " | ALTER TABLE a DROP v", cause: "ddl", mentions: []string{"ALTER TABLE"}},
	{name: "a cascade", setup: "CREATE TABLE p (id INT PRIMARY KEY) ENGINE=InnoDB | INSERT INTO p VALUES (1) | ALTER TABLE b ADD FOREIGN KEY (id) REFERENCES p (id) ON DELETE CASCADE | " +
		"ALTER TABLE a ADD FOREIGN KEY (id) REFERENCES p (id) ON DELETE CASCADE", work: "INSERT INTO b VALUES (1, 1) | DELETE FROM p", cause: "foreign_key", mentions: []string{"cascading foreign key"}},
	{name: "a parent's row that came and went", setup: childOfB,
		work: "INSERT INTO b VALUES (5, 5) | INSERT INTO child VALUES (1, 5, 1) | DELETE FROM child | DELETE FROM b", equivalent: true},
	{name: "the same with a cascade", setup: cascadingChildOfB,
		work: "INSERT INTO b VALUES (5, 5) | INSERT INTO child VALUES (1, 5, 1) | DELETE FROM b", cause: "foreign_key", mentions: []string{"w.b is the parent"}},
	{name: "the same after the parent was made anew", ownTriggers: true, cause: "foreign_key", mentions: []string{"w.b is the parent"},
		setup: cascadingChildOfB + " | " + strings.Join(testbed.Entangle("a", "b")[:3], " | "),
		work:  cameAndWent + " | SET foreign_key_checks = 0 | CREATE TABLE fresh LIKE b | DROP TABLE b | RENAME TABLE fresh TO b | " + cameAndWent},
	{name: "the same after the parent was reloaded", engine: "MyISAM", ownTriggers: true, cause: "foreign_key", mentions: []string{"w.b is the parent"},
		setup: "SET foreign_key_checks = 0 | " + cascadingChildOfB + " | " + strings.Join(testbed.Entangle("a", "b")[:3], " | "),
		work: "INSERT INTO a VALUES (1, 1) | SET foreign_key_checks = 0 | DROP TABLE a, b | CREATE TABLE b (id INT PRIMARY KEY, v INT) ENGINE=InnoDB | CREATE TABLE a LIKE b | " +
			strings.Join(testbed.Entangle("a", "b")[:3], " | ") + " | " + cameAndWent},
	{name: "a row that came and went beside a child", setup: "CREATE TABLE p (id INT PRIMARY KEY) ENGINE=InnoDB | ALTER TABLE a ADD FOREIGN KEY (id) REFERENCES p (id)",
		work: "INSERT INTO b VALUES (5, 5) | DELETE FROM b", equivalent: true},
	{name: "the same between a parent and its child", setup: "ALTER TABLE a ADD FOREIGN KEY (id) REFERENCES b (id)",
		work: "INSERT INTO b VALUES (5, 5) | DELETE FROM b", cause: "foreign_key"},
	{name: "link tables with the same foreign keys", setup: linked("id", "v"), work: linkCameAndWent, equivalent: true},
	{name: "the same while a statement tries to delete the parent", setup: linked("id", "v") + attempting("DELETE FROM users WHERE n = 5"),
		work: "INSERT INTO b VALUES (5, 6)" + attempt + "DELETE FROM b", equivalent: true},
	{name: "the same where only one has the key", work: "INSERT INTO b VALUES (5, 6)" + attempt + "DELETE FROM b", cause: "statement", mentions: []string{"foreign key"},
		setup: "CREATE TABLE p (id INT PRIMARY KEY) ENGINE=InnoDB | INSERT INTO p VALUES (5) | ALTER TABLE b ADD FOREIGN KEY (id) REFERENCES p (id)" + attempting("DELETE FROM p")},
	{name: "a statement that tries to add a child", setup: childOfB + attempting("INSERT INTO child VALUES (1, 5, 1)"),
		work: "INSERT INTO a VALUES (5, 5)" + attempt + "DELETE FROM a", cause: "statement", mentions: []string{"foreign key"}},
	{name: "link tables whose keys cross", setup: linked("v", "id"), work: linkCameAndWent, cause: "foreign_key"},
	{name: "link tables of which one is a parent too", setup: linked("id", "v") + " | " + childOfB, work: linkCameAndWent, cause: "foreign_key"},
	{name: "an online schema change of a child", setup: linked("id", "v"), equivalent: true,
		work: "INSERT INTO a VALUES (5, 6) | INSERT INTO b VALUES (5, 6) | UPDATE a SET v = 5 | UPDATE b SET v = 5 | DELETE FROM a | DELETE FROM b | " +
			"INSERT INTO a VALUES (6, 5) | INSERT INTO b VALUES (6, 5) | RENAME TABLE a TO old, b TO a | DROP TABLE old | CREATE TABLE b LIKE a"},
	{name: "a parent's row and its copy", ownTriggers: true, setup: cascadingChildOfB + " | " + copyOfB(""), work: "INSERT INTO b VALUES (5, 5), (6, 6) | INSERT INTO child VALUES (1, 5, 1)", equivalent: true},
	{name: "the same with a child between them", ownTriggers: true, setup: cascadingChildOfB + " | " + copyOfB("INSERT INTO child VALUES (1, NEW.id, 1);"), work: "INSERT INTO b VALUES (5, 5)", cause: "foreign_key"},
	{name: "the same where the copy is the child", ownTriggers: true, setup: "ALTER TABLE a ADD FOREIGN KEY (id) REFERENCES b (id) | " + copyOfB(""), work: "INSERT INTO b VALUES (5, 5)", cause: "foreign_key"},

	{name: "a twin that is written through a MERGE table", engine: "MyISAM", setup: "CREATE TABLE m (id INT PRIMARY KEY, v INT) ENGINE=MERGE UNION=(a, b)",
		work: "INSERT INTO b VALUES (5, 5) | UPDATE m SET v = 6", viaMerge: true},
	{name: "a MERGE table as a twin", engine: "MyISAM", setup: bMerges, viaMerge: true,
		work: "INSERT INTO b VALUES (6, 6) | UPDATE b SET v = 9 | DELETE FROM b WHERE id = 5"},
	throughMerge("TRUNCATE of a MERGE table", aIsAPart, "TRUNCATE m"),
	throughMerge("the same under a passing name", aIsAPart, "RENAME TABLE m TO gone | TRUNCATE gone | DROP TABLE gone"),
	throughMerge("the same of a passing MERGE table", "", aIsAPart+" | CREATE TABLE n LIKE m | TRUNCATE n | DROP TABLE m, n"),
	throughMerge("the same of one that is made in latin1", "",
		"SET NAMES latin1 | CREATE TABLE `\xe9` (id INT PRIMARY KEY, v INT) ENGINE=MERGE UNION=(a) | SET NAMES utf8 | TRUNCATE `é` | DROP TABLE `é`"),
	throughMerge("the same of one that is renamed in latin1", aIsAPart, "SET NAMES latin1 | RENAME TABLE m TO `\xe9` | SET NAMES utf8 | TRUNCATE `é` | DROP TABLE `é`"),
	throughMerge("a MERGE table that becomes a copy of its parts", aIsAPart, "ALTER TABLE m ENGINE=MyISAM"),
	{name: "TRUNCATE of a MERGE table that the replica cannot open", engine: "MyISAM", setup: aIsAPart, onReplica: "DROP TABLE old", cause: "table",
		work: "INSERT INTO b VALUES (6, 6) | TRUNCATE m | DROP TABLE m | DELETE FROM b", mentions: []string{"cannot be opened"}},
	{name: "TRUNCATE of a table like a twin", engine: "MyISAM", work: oneOfEach + " | CREATE TABLE other LIKE a | TRUNCATE other"},
	{name: "a MERGE table that gains a twin", engine: "MyISAM", setup: aIsAPart,
		work: "INSERT INTO b VALUES (6, 6) | ALTER TABLE m UNION=(a, b) | DELETE FROM m WHERE id = 6", cause: "table", mentions: []string{"MERGE table w.m"}},
}

// twinsRig is a primary whose every table has id 0, a proxy with no evidence but witnesses, and a replica.
type twinsRig struct {
	primary, replica *testbed.Server
	proxy            *testbed.Proxy
	config           string
}

func newTwinsRig(t testing.TB, f testbed.Flavor, witnessWait string) *twinsRig {
	r := &twinsRig{primary: testbed.Start(t, f, testbed.Options{Binlog: true}), replica: testbed.Start(t, f, testbed.Options{})}
	r.config = testbed.Config(testbed.ZeroIDs(t, r.primary.Addr)) + "schema_evidence: false\n" + dataDirConfig(t)
	if witnessWait != "" {
		r.config += witnessConfig(r.replica, witnessWait)
	}
	r.proxy = testbed.StartProxy(t, testbed.ProxyOptions{YAML: r.config})
	return r
}

func runInW(t testing.TB, server *testbed.Server, scripts ...string) {
	t.Helper()
	session, err := server.Session()
	testbed.Must(t, err)
	defer session.Close()
	testbed.Must(t, session.Exec("SET NAMES utf8", "USE w"))
	for _, script := range slices.DeleteFunc(scripts, func(s string) bool { return s == "" }) {
		testbed.Must(t, session.Exec(strings.Split(script, " | ")...))
	}
}

// begin makes the twins anew on both servers, and has the replica follow from there.
func (r *twinsRig) begin(t testing.TB, c twinsCase) {
	t.Helper()
	r.replica.MustExec(t, "STOP SLAVE")
	create := "CREATE TABLE %s (" + cmp.Or(c.columns, "id INT PRIMARY KEY, v INT") + ") ENGINE=" + cmp.Or(c.engine, "InnoDB")
	for _, server := range []*testbed.Server{r.primary, r.replica} {
		server.MustExec(t, "DROP DATABASE IF EXISTS w", "CREATE DATABASE w")
		runInW(t, server, fmt.Sprintf(create, "a"), fmt.Sprintf(create, "b"), c.setup)
	}
	if !c.ownTriggers {
		runInW(t, r.primary, testbed.Entangle("a", "b")...)
	}
	runInW(t, r.replica, c.onReplica)
	testbed.Must(t, r.replica.Follow(r.proxy.Addr, r.primary.MustPosition(t)))
}

// mustMatch also compares checksums, which see a float's last bit.
func (r *twinsRig) mustMatch(t testing.TB) {
	t.Helper()
	r.replica.MustCatchUp(t, r.primary)
	r.replica.MustHold(t, r.primary.MustTables(t))
	for _, table := range []string{"w.a", "w.b"} {
		sum := "CHECKSUM TABLE " + table + " EXTENDED"
		if got, want := r.replica.MustQuery(t, sum).Get(0, "Checksum"), r.primary.MustQuery(t, sum).Get(0, "Checksum"); got != want {
			t.Fatalf("%s has the checksum %s, want %s", table, got, want)
		}
	}
}

func eachPrimaryFlavor(t *testing.T, test func(*testing.T, testbed.Flavor)) {
	eachFlavorOf(t, []testbed.Flavor{testbed.MariaDB, testbed.MySQL57, testbed.Legacy}, test)
}

func TestSettleCases(t *testing.T) {
	eachPrimaryFlavor(t, func(t *testing.T, f testbed.Flavor) {
		r := newTwinsRig(t, f, "")
		for _, c := range twinsCases {
			t.Run(c.name, func(t *testing.T) {
				r.begin(t, c)
				runInW(t, r.primary, c.work)
				awaitStatus(t, r.replica, "a stop", testbed.Status.Failed)
				report := mustSettle(t, r.proxy, r.replica)
				if c.cause != "" {
					if report.Proved != c.proved || report.Equivalent > 0 || len(report.Reasons) == 0 || report.Reasons[0].Cause != c.cause {
						t.Fatalf("want all left for %s: %+v", c.cause, report)
					}
					mustMention(t, report.Reasons[0].Text, c.mentions...)
					return
				}
				equivalent := c.equivalent || c.viaMerge && f != testbed.Legacy
				if report.Left > 0 || (report.Equivalent > 0) != equivalent || (report.CertainFrom != "") != equivalent {
					t.Fatalf("%+v", report)
				}
				r.replica.MustExec(t, "START SLAVE")
				r.mustMatch(t)
			})
		}
	})
}
