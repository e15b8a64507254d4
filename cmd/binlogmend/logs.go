package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"binlogmend/config"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/setup"
	"binlogmend/internal/stream/archive"
	"binlogmend/internal/stream/logfile"
	"binlogmend/internal/terminal"
)

// logFlags say which part of which logs scan and fix read, and how they report.
type logFlags struct {
	config, primaryFile string
	from, until         positionFlag
	json                bool

	primaryAddress string // from the config, once open has read that
}

func (f *logFlags) add(cmd *cobra.Command) {
	addConfigFlag(cmd, &f.config, false)
	cmd.Flags().Var(&f.from, "from", "start with the transaction at `FILE:OFFSET`, or with FILE; in relay logs, the primary's position will do too")
	cmd.Flags().Var(&f.until, "until", "end before `FILE:OFFSET`, or after FILE")
	cmd.Flags().StringVar(&f.primaryFile, "primary-file", "", "the `NAME` of the primary's file where relay logs start: Relay_Master_Log_File")
	cmd.Flags().BoolVar(&f.json, "json", false, "report in JSON")
}

// open lists the files to read, and gives the means to read them. The caller calls done.
func (f *logFlags) open(ctx context.Context, paths []string) (files []logfile.File, options logfile.Options, done func(), err error) {
	options = logfile.Options{Judge: setup.Offline(), PrimaryFile: f.primaryFile}
	files, err = logfile.Expand(paths...)
	if err == nil {
		files, err = logfile.Narrow(ctx, files, binlog.Position(f.from), binlog.Position(f.until), &options)
	}
	if err == nil {
		err = f.verifyArchived(files)
	}
	if err != nil || f.config == "" {
		return files, options, func() {}, escaped(err)
	}
	cfg, err := config.LoadOffline(f.config)
	if err != nil {
		return nil, options, nil, err
	}
	s := setup.Open(cfg)
	options.Judge, f.primaryAddress = s.Judge, cfg.Primary.Address
	return files, options, s.Close, nil
}

// verifyArchived finds the damage that events with no checksum cannot show.
func (f *logFlags) verifyArchived(files []logfile.File) error {
	for _, file := range files {
		until := uint64(math.MaxUint64)
		if file.Name == f.until.File && f.until.Offset > 0 {
			until = f.until.Offset
		}
		if err := archive.Verify(file.Path, until); err != nil {
			return err
		}
	}
	return nil
}

type textReport interface{ WriteText(io.Writer) error }

func (f *logFlags) print(w io.Writer, report textReport) error {
	if !f.json {
		return report.WriteText(w)
	}
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(report)
}

// cannotRead gives an error exit code 2, since 1 is a verdict on the logs.
func cannotRead(err error) error {
	if errors.Is(err, context.Canceled) {
		err = errors.New("interrupted")
	}
	return exitError{2, err}
}

// escaped keeps a name from a file or a server on its line, and from steering the terminal.
func escaped(err error) error {
	if err == nil || terminal.Printable(err.Error()) {
		return err
	}
	return errors.New(terminal.Escape(err.Error()))
}

// positionFlag is FILE:OFFSET, or FILE with offset 0.
type positionFlag binlog.Position

func (p *positionFlag) Type() string   { return "position" }
func (p *positionFlag) String() string { return p.File }

var dateOrTime = regexp.MustCompile(`^\s*(\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}([ T_].*)?|\d\d?:\d\d(:\d\d)?)$`)

func (p *positionFlag) Set(text string) error {
	if dateOrTime.MatchString(text) {
		return errors.New("this takes a position, not a date or a time: write FILE:OFFSET, such as mysql-bin.000042:1086. " +
			"To recover to a time, leave the flag out, and add --start-datetime or --stop-datetime to the mysqlbinlog line that fix prints")
	}
	if !strings.Contains(text, ":") {
		*p = positionFlag{File: text}
		return nil
	}
	position, err := binlog.ParsePosition(text)
	if err == nil && position.Offset < binlog.FirstOffset {
		err = fmt.Errorf("the first event of a file is at offset %d", binlog.FirstOffset)
	}
	*p = positionFlag(position)
	return err
}
