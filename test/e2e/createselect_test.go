package e2e

import (
	"bytes"
	"testing"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/test/corpus"
	"binlogmend/test/testbed"
)

// A replica commits at the CREATE of a CREATE TABLE ... SELECT, so its executed position can lie inside a split transaction.
func TestAReplicaIsRepointedAfterTheCreateOfACreateSelect(t *testing.T) {
	eachReplicaFlavor(t, func(t *testing.T, f testbed.Flavor) {
		capture := corpus.Get(t, "create-select")
		primary, replica := testbed.StartCapture(t, historyHost(f), capture, false), testbed.Borrow(t, f)
		proxy, file := bytesOnlyProxy(t, primary.Addr), capture.Files(t)[0]
		create := binlog.Position{File: file.Name, Offset: binlog.FirstOffset}
		for create.Offset <= uint64(bytes.Index(file.Data, []byte("CREATE TABLE `copy1`"))) {
			create.Offset += uint64(binlog.Event(file.Data[create.Offset:]).Size())
		}
		held, release := holdAfter(t, proxy.Addr, create.Offset)
		defer release()
		testbed.Must(t, replica.Follow(held, testbed.Origin))
		testbed.Eventually(t, "the CREATE", func() bool { return replica.Exec("DO (SELECT 1 FROM shop.copy1)") == nil })
		replica.MustExec(t, "STOP SLAVE")
		testbed.Must(t, replica.Follow(proxy.Addr, create))
		replica.MustCatchUp(t, primary)
		replica.MustHold(t, capture.Tables)
	})
}
