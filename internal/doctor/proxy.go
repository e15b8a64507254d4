package doctor

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binlogmend/internal/binlog"
	"binlogmend/internal/detour"
	"binlogmend/internal/logfile"
	"binlogmend/internal/setup"
	"binlogmend/internal/wire"
)

const (
	probeTime     = 5 * time.Minute // the proxy may have to read a whole file to find the transaction's start
	maxProbeEvent = 1 << 31
)

var (
	errNotMended = errors.New("it sends the transaction with its bad ids, so it is no binlogmend proxy")
	errOtherLog  = errors.New("it sends other events there than the replica got: it serves another primary, or a rule skips the transaction")
)

// checkProxy must pass before CHANGE MASTER, which deletes the relay logs.
func (v *visit) checkProxy(ctx context.Context, tx *transaction) (*obstacle, string) {
	from, user := v.status.executed, v.status.get("Master_User")
	password, known := v.replicationPassword(ctx)
	target := wire.Target{Address: v.Proxy, User: user, Password: password}
	if v.status.get("Master_SSL_Allowed") == "Yes" {
		// This shows that the proxy offers TLS. Its certificate is for the replica to judge, by files that only it has.
		target.TLS = &tls.Config{InsecureSkipVerify: true}
	}
	err := probe(ctx, target, from, tx)
	if err == nil {
		return nil, fmt.Sprintf("The proxy at %s serves %s to %s, mended.", v.Proxy, from, user)
	}
	o := &obstacle{text: fmt.Sprintf("The proxy at %s cannot serve %s: %v.", v.Proxy, from, err)}
	stop, byProxy := parseStopText(err.Error())
	switch code := wire.Code(err); {
	case code == mysql.ER_ACCESS_DENIED_ERROR && !known:
		o.advise = func() {
			v.say("The password of %s was not found. Put it in the environment variable BINLOGMEND_PROXY_PWD, or give --datadir.", user)
		}
	case code == mysql.ER_ACCESS_DENIED_ERROR:
		o.advise = func() {
			v.say("The replica keeps its login. Add %s, with the same password, to the proxy's accounts, allow this machine too, and send the proxy SIGHUP.", user)
		}
	case byProxy && stop.kind == refusal:
		o.advise = func() { v.adviseExplain(stop.at, "run doctor again") }
	case !byProxy && code == mysql.ER_MASTER_FATAL_ERROR_READING_BINLOG:
		o.advise = func() { v.adviseFix(ctx) }
	}
	return o, ""
}

// replicationPassword is the one with which the replica will log in to the proxy.
func (v *visit) replicationPassword(ctx context.Context) (password string, known bool) {
	user := v.status.get("Master_User")
	if v.ProxyPassword != "" {
		return v.ProxyPassword, true
	}
	if stored, found := v.masterInfo(ctx); found {
		return stored.password, true
	}
	if v.Config != nil && v.Config.Primary.User == user && v.Config.Primary.Password != "" {
		return v.Config.Primary.Password, false
	}
	return "", false
}

// probe fetches the transaction as the replica would, under server id 0, which disturbs no other dump.
func probe(ctx context.Context, proxy wire.Target, from binlog.Position, tx *transaction) error {
	ctx, cancel := context.WithTimeout(ctx, probeTime)
	defer cancel()
	c, err := wire.Dial(ctx, proxy)
	if err != nil {
		return err
	}
	defer c.Close()
	defer context.AfterFunc(ctx, c.Close)()
	// The proxy knows a server by the first, and refuses it some positions that it serves to other clients.
	for _, sql := range []string{"SELECT UNIX_TIMESTAMP()", "SET @master_binlog_checksum = 'NONE'"} {
		if _, err := c.Query(ctx, sql); err != nil {
			return err
		}
	}
	stream, err := c.Dump(wire.DumpRequest{From: from})
	if err != nil {
		return err
	}
	return compareDump(wire.NewEventReader(stream, maxProbeEvent), from.File, tx)
}

// compareDump reads up to the transaction's last event, which no repair changes but in length.
func compareDump(events *wire.EventReader, file string, tx *transaction) error {
	got, maps := &transaction{misled: tx.end, writes: map[write]uint64{}}, map[uint64][]binlog.TableName{}
	checksum := false
	for {
		e, err := events.Next()
		if errors.Is(err, io.EOF) {
			return errOtherLog
		} else if err != nil {
			return err
		}
		switch at := (binlog.Position{File: file, Offset: uint64(e.LogPos())}); {
		case e.Type() == binlog.FormatEvent:
			var format *binlog.Format
			if format, err = binlog.ParseFormat(e); err == nil {
				checksum = format.Checksum
			}
		case e.Type() == binlog.RotateEvent:
			at, err = binlog.ParseRotate(e, e.ChecksumOK())
			if name, inDetour := detour.Parse(at.File); inDetour {
				at = name.Start
			}
			file = at.File
		case file == tx.start.File && e.LogPos() == tx.last.LogPos():
			if err = got.note(e, 1, maps, checksum); got.misled < tx.end {
				return errNotMended
			} else if !bytes.Equal(e[:9], tx.last[:9]) { // timestamp, type and server id
				return errOtherLog
			}
			return err
		case at.Compare(binlog.Position{File: tx.start.File, Offset: tx.end}) > 0:
			return errOtherLog
		default:
			err = got.note(e, 1, maps, checksum)
		}
		if err != nil {
			return err
		}
	}
}

// adviseFix is for a position that the primary has purged.
func (v *visit) adviseFix(ctx context.Context) {
	v.say("The primary no longer has these events, so the relay logs may be their only copy. " +
		"Do not run CHANGE MASTER or RESET SLAVE yet: both delete them. Once no other check says NO, apply them to the replica by hand:")
	files, err := v.relayLogs()
	if err != nil {
		v.say("Run doctor on the replica's machine, or with --datadir, for the commands (%v).", err)
		return
	}
	if v.status.io.running || v.status.io.connecting {
		v.say("The IO thread is still adding to them. Run STOP SLAVE, and then doctor again for the commands.")
		return
	}
	summary, err := logfile.Read(ctx, files, logfile.Options{
		Judge: setup.Offline(), From: number(v.status.get("Relay_Log_Pos")), PrimaryFile: v.status.executed.File,
	})
	if err != nil {
		v.say("They cannot be read to their end (%v), so this replica must be cloned anew.", err)
		return
	}
	for _, note := range summary.Notes {
		if note.Kind == logfile.Gap {
			v.say("Warning: %s.", note)
		}
	}
	command := "binlogmend fix --out mended"
	if v.ConfigPath != "" {
		command += " --config " + shellWord(v.ConfigPath)
	}
	command += " --from " + shellWord(files[0].Name+":"+v.status.get("Relay_Log_Pos")) + " --primary-file " + shellWord(v.status.executed.File)
	for _, f := range files {
		command += " " + shellWord(f.Path)
	}
	v.commands(command, "mysqlbinlog "+shellWord("mended/"+strings.TrimSuffix(files[0].Name, filepath.Ext(files[0].Name)))+".[0-9]* | mysql")
	v.say("They end at %s. If SHOW BINARY LOGS on the primary lacks that file, clone the replica anew. Otherwise go on from there:", summary.Next)
	v.commands(terminated(append(v.changeMaster(ctx, v.Proxy, summary.Next), "START SLAVE"))...)
}
