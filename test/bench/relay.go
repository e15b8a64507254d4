package main

import (
	"context"
	"log/slog"
	"net"
	"net/netip"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/go-mysql-org/go-mysql/server"

	"binlogmend/internal/mysql/wire"
	"binlogmend/test/testbed"
)

// serveRelay is the obvious way to write a proxy with go-mysql: BinlogSyncer in, WritePacket out. It repairs nothing.
func serveRelay(address, primary string) error {
	listener, err := net.Listen("tcp", address)
	for err == nil {
		var socket net.Conn
		socket, err = listener.Accept()
		if err == nil {
			go func() { // the run kills this process, and sees any error as a closed socket
				_ = relay(socket, netip.MustParseAddrPort(primary))
				_ = socket.Close()
			}()
		}
	}
	return err
}

func relay(socket net.Conn, primary netip.AddrPort) error {
	accounts := server.NewInMemoryAuthenticationHandler(mysql.AUTH_NATIVE_PASSWORD)
	if err := accounts.AddUser(testbed.User, testbed.Password); err != nil {
		return err
	}
	conn, err := server.NewServer("5.1.45", 33, mysql.AUTH_NATIVE_PASSWORD, nil, nil).NewCustomizedConn(socket, accounts, server.EmptyHandler{})
	for err == nil {
		var command []byte
		conn.ResetSequence()
		command, err = conn.ReadPacket()
		if err == nil && command[0] == mysql.COM_BINLOG_DUMP {
			return relayDump(conn, command[1:], primary)
		} else if err == nil {
			err = conn.WriteValue(nil)
		}
	}
	return err
}

func relayDump(conn *server.Conn, command []byte, primary netip.AddrPort) error {
	request, err := wire.ParseDumpRequest(command)
	if err != nil {
		return err
	}
	syncer := replication.NewBinlogSyncer(replication.BinlogSyncerConfig{
		ServerID: 5000 + lastServerID.Add(1), Flavor: mysql.MySQLFlavor, Host: primary.Addr().String(), Port: primary.Port(),
		User: testbed.User, Password: testbed.Password, RawModeEnabled: true, DisableRetrySync: true, Logger: slog.New(slog.DiscardHandler),
	})
	defer syncer.Close()
	stream, err := syncer.StartSync(mysql.Position{Name: request.From.File, Pos: uint32(request.From.Offset)})
	for packet := []byte(nil); err == nil; {
		var e *replication.BinlogEvent
		e, err = stream.GetEvent(context.Background())
		if err == nil {
			packet = append(append(packet[:0], 0, 0, 0, 0, mysql.OK_HEADER), e.RawData...)
			err = conn.WritePacket(packet)
		}
	}
	return err
}
