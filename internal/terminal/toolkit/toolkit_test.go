package toolkit

import (
	"strings"
	"testing"

	"binlogmend/internal/mysql/binlog"
)

func TestCommandsNameTheTablesAndWhatIsKnownOfTheServers(t *testing.T) {
	tables := []binlog.TableName{{Database: "shop", Name: "a,b"}, {Database: "shop", Name: "`c`"}}
	const list = "--tables 'shop.a\\,b,shop.`c`' "
	checksum, sync := Commands(Server{Address: "db1:3307"}, Server{Address: "/run/my sock", User: "dba"}, tables)
	if !strings.HasSuffix(checksum, list+"h=db1,P=3307,u=USER") || !strings.HasSuffix(sync, list+"h=db1,P=3307,u=USER 'S=/run/my sock,u=dba'") {
		t.Errorf("%s\n%s", checksum, sync)
	}
	if _, sync := Commands(Server{}, Server{}, tables); !strings.HasSuffix(sync, " h=PRIMARY,u=USER h=REPLICA,u=USER") {
		t.Error(sync)
	}
}
