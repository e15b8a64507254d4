package doctor

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/stream/logfile"
)

func (ex *examination) dataDir() string {
	return filepath.Clean(cmp.Or(ex.DataDir, ex.replica.variables["datadir"]))
}

// local finds here a path as the server names it.
func (ex *examination) local(path string) string {
	if !filepath.IsAbs(path) {
		return filepath.Join(ex.dataDir(), path)
	}
	if inside, err := filepath.Rel(ex.replica.variables["datadir"], path); err == nil && filepath.IsLocal(inside) {
		return filepath.Join(ex.dataDir(), inside)
	}
	return path
}

// relayLog is the path of the relay log in which the SQL thread stands. Another
// server on this machine may use the same paths, so the file must bear the replica's id.
func (ex *examination) relayLog() (string, error) {
	path := ex.local(ex.relayLogOnServer())
	if _, err := os.Stat(path); err != nil && ex.DataDir != "" {
		path = filepath.Join(ex.DataDir, filepath.Base(path))
	}
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = f.Close() }()
	head := make([]byte, len(binlog.Magic)+binlog.HeaderSize)
	if _, err := io.ReadFull(f, head); err != nil {
		return "", fmt.Errorf("read %s: %w", path, err)
	}
	if id := binlog.Event(head[len(binlog.Magic):]).ServerID(); uint64(id) != number(ex.replica.variables["server_id"]) {
		return "", fmt.Errorf("%s was written by another server, with id %d", path, id)
	}
	return path, nil
}

// relayLogOnServer is that file's path as the server sees it.
func (ex *examination) relayLogOnServer() string {
	vars := ex.replica.variables
	dir := filepath.Dir(cmp.Or(vars["relay_log_basename"], vars["relay_log"]))
	if !filepath.IsAbs(dir) {
		dir = filepath.Join(vars["datadir"], dir)
	}
	return filepath.Join(dir, filepath.Base(ex.status.get("Relay_Log_File")))
}

// relayLogs lists that file and the later ones.
func (ex *examination) relayLogs() ([]logfile.File, error) {
	first, err := ex.relayLog()
	if err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(filepath.Dir(first))
	if err != nil {
		return nil, err
	}
	var paths []string
	for _, entry := range entries {
		path := filepath.Join(filepath.Dir(first), entry.Name())
		suffix, sameSeries := strings.CutPrefix(path, strings.TrimSuffix(first, filepath.Ext(first))+".")
		if sameSeries && number(suffix) > 0 && (binlog.Position{File: path}).Compare(binlog.Position{File: first}) >= 0 {
			paths = append(paths, path)
		}
	}
	return logfile.Expand(paths...)
}

// checkDataDir makes sure that the folder is this replica's. The primary's often has the same path.
func (ex *examination) checkDataDir() error {
	dir := ex.dataDir()
	if _, err := os.ReadDir(dir); err != nil {
		return err
	}
	relay, err := ex.relayLog()
	if err == nil && (ex.DataDir == "" || filepath.Dir(relay) == dir) {
		return nil
	}
	if uuid := ex.replica.variables["server_uuid"]; uuid != "" && slices.Contains(fileLines(filepath.Join(dir, "auto.cnf")), "server-uuid="+uuid) {
		return nil
	}
	// relay-log.info holds the relay log, the offset in it, and the executed position.
	info, s := fileLines(filepath.Join(dir, filepath.Base(ex.replica.variables["relay_log_info_file"]))), ex.status
	if i := slices.Index(info, s.get("Relay_Log_Pos")); i > 0 && i+2 < len(info) && filepath.Base(info[i-1]) == s.get("Relay_Log_File") &&
		info[i+1] == s.executed.File && number(info[i+2]) == s.executed.Offset {
		return nil
	}
	return fmt.Errorf("nothing in %s shows that it is this replica's data directory", dir)
}

// masterInfo is what a replica stores of its connection, and SHOW SLAVE STATUS leaves out.
type masterInfo struct{ password, heartbeat string }

func (ex *examination) masterInfo(ctx context.Context) (info masterInfo, found bool) {
	if ex.replica.variables["master_info_repository"] == "TABLE" {
		stored, err := ex.replica.Query(ctx, "SELECT User_password, Heartbeat FROM mysql.slave_master_info")
		return masterInfo{stored.Value(0, "User_password"), stored.Value(0, "Heartbeat")}, err == nil && len(stored.Rows) == 1
	}
	const host, user, password, heartbeat = 3, 4, 5, 15 // lines of master.info, from 0
	lines := fileLines(ex.local(cmp.Or(ex.status.get("Master_Info_File"), "master.info")))
	if ex.checkDataDir() != nil || len(lines) <= password || lines[host] != ex.status.get("Master_Host") || lines[user] != ex.status.get("Master_User") {
		return masterInfo{}, false
	}
	info.password = lines[password]
	if len(lines) > heartbeat && number(lines[0]) > heartbeat {
		info.heartbeat = lines[heartbeat]
	}
	return info, true
}

// fileLines gives none for a file that cannot be read.
func fileLines(path string) []string {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil
	}
	return strings.Split(string(text), "\n")
}
