package monitor

import (
	"net"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
)

type metric struct {
	*prometheus.Desc
	kind prometheus.ValueType
}

func gauge(name, help string, labels ...string) metric {
	return metric{prometheus.NewDesc("binlogmend_"+name, help, labels, nil), prometheus.GaugeValue}
}

func counter(name, help string, labels ...string) metric {
	return metric{gauge(name+"_total", help, labels...).Desc, prometheus.CounterValue}
}

var (
	replicaLabels = []string{"server_id", "user", "host"}

	primaryUp      = gauge("primary_up", "1 if the primary answered when last asked.")
	receivedBytes  = counter("received_bytes", "Binlog bytes read from the primary.")
	sentBytes      = counter("sent_bytes", "Binlog bytes sent to replicas.")
	repairs        = counter("repairs", "Statements repaired.", "kind", "evidence")
	stops          = counter("stops", "Times that a replica was stopped.", "reason")
	refusedLogins  = counter("refused_logins", "Connections refused at or before login.")
	heals          = counter("heals", "Times that tables were flushed on the primary to give them real ids.")
	failedHeals    = counter("failed_heals", "Times that a table could not be flushed on the primary.")
	dumpThreads    = gauge("dump_threads", "Dumps open on the primary.")
	feedBytes      = gauge("feed_bytes", "Bytes in the window of live events.")
	spillBytes     = gauge("spill_bytes", "Bytes in spill files.")
	badTables      = gauge("bad_tables", "Tables whose latest Table_map has a bad id.")
	replicaStates  = gauge("replicas", "Replicas in each state.", "state")
	replicaLag     = gauge("replica_lag_seconds", "How far what a replica was sent is behind the primary.", replicaLabels...)
	replicaStopped = gauge("replica_stopped", "1 if a replica was stopped and has not come back.", replicaLabels...)
	replicaDetour  = gauge("replica_in_detour", "1 if a replica is in a detour.", replicaLabels...)
	replicaBytes   = counter("replica_sent_bytes", "Bytes sent to a replica on its connection.", replicaLabels...)
	replicaGone    = gauge("replica_gone", "1 if a replica has disconnected and has not come back, 0 if it is here.", replicaLabels...)
	replicaWaiting = gauge("replica_waiting", "1 if a replica is sent nothing for this cause.", append(replicaLabels, "cause")...)

	decisions       = gauge("decisions", "Decisions stored under data_dir.", "kind")
	witnessWaiting  = gauge("witness_waiting_seconds", "For how long the stream has been held for the witness.")
	witnessPaused   = gauge("witness_paused", "1 if the witness was asked with its SQL thread stopped, and has said so ever since.")
	witnessRounds   = counter("witness_rounds", "Times that the witness was asked.")
	witnessFailures = counter("witness_failures", "Times that the witness could not settle twins.")

	archiveUp       = gauge("archive_up", "1 if the archive can be written.")
	archiveFiles    = gauge("archive_files", "Binlog files in the archive.")
	archiveBytes    = gauge("archive_bytes", "Bytes in the archive.")
	archiveMaxBytes = gauge("archive_max_bytes", "The archive's max_size.")
	archiveBehind   = gauge("archive_behind_bytes", "How far the archive's end is behind the primary's.")
	archiveOldest   = gauge("archive_oldest_timestamp_seconds", "When the primary began the archive's first file.")
	archiveSetAside = gauge("archive_histories_set_aside", "Folders with a history that the primary no longer has.")
)

// collector makes every metric from one Status, so that the event path never touches the Prometheus client.
type collector struct{ source Source }

// Describe sends nothing, which the registry takes to mean that the set of metrics varies.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	status, s := c.source.Status(), samples{}
	s.add(primaryUp, oneIf(status.Primary.Reachable))
	s.add(badTables, float64(len(status.BadTables)))
	s.addTotals(status.Totals)
	for kind, count := range status.Decisions {
		s.add(decisions, float64(count), kind)
	}
	if status.Witness != nil {
		s.addWitness(status.Witness)
	}
	if status.Archive != nil {
		s.addArchive(status.Archive)
	}
	for _, state := range []State{Connected, CatchingUp, Live, Stopped} {
		s.add(replicaStates, 0, string(state))
	}
	for _, replica := range status.Replicas {
		s.addReplica(replica)
	}
	for key, value := range s {
		out <- prometheus.MustNewConstMetric(key.Desc, key.kind, value, key.labels[:key.count]...)
	}
}

// samples merges values that have the same labels: replicas choose their own
// ids, and one duplicate would fail the whole scrape.
type samples map[series]float64

type series struct {
	metric
	labels [4]string
	count  int
}

func seriesOf(m metric, labels []string) series {
	key := series{metric: m, count: len(labels)}
	for i, label := range labels {
		key.labels[i] = printable(label)
	}
	return key
}

func (s samples) add(m metric, value float64, labels ...string) { s[seriesOf(m, labels)] += value }

func (s samples) raise(m metric, value float64, labels ...string) {
	key := seriesOf(m, labels)
	s[key] = max(s[key], value)
}

func (s samples) addTotals(t Totals) {
	s.add(receivedBytes, float64(t.BytesIn))
	s.add(sentBytes, float64(t.BytesOut))
	s.add(refusedLogins, float64(t.RefusedLogins))
	s.add(heals, float64(t.Heals))
	s.add(failedHeals, float64(t.FailedHeals))
	s.add(dumpThreads, float64(t.DumpThreads))
	s.add(feedBytes, float64(t.FeedBytes))
	s.add(spillBytes, float64(t.SpillBytes))
	for _, r := range t.Repairs {
		s.add(repairs, float64(r.Count), r.Kind, r.Evidence)
	}
	for reason, count := range t.Stops {
		s.add(stops, float64(count), reason)
	}
}

func (s samples) addWitness(w *Witness) {
	s.add(witnessWaiting, w.WaitingSeconds)
	s.add(witnessPaused, oneIf(w.Paused))
	s.add(witnessRounds, float64(w.Rounds))
	s.add(witnessFailures, float64(w.Failures))
}

func (s samples) addArchive(a *Archive) {
	s.add(archiveUp, oneIf(a.Error == ""))
	s.add(archiveFiles, float64(a.Files))
	s.add(archiveBytes, float64(a.Bytes))
	s.add(archiveMaxBytes, float64(a.MaxBytes))
	s.add(archiveBehind, float64(a.BehindBytes))
	s.add(archiveSetAside, float64(len(a.SetAside)))
	if !a.Oldest.IsZero() {
		s.add(archiveOldest, float64(a.Oldest.Unix()))
	}
}

func (s samples) addReplica(r Replica) {
	host, _, _ := net.SplitHostPort(r.Address) // the port would start a new series at each reconnect
	labels := []string{strconv.FormatUint(uint64(r.ServerID), 10), r.User, host}
	s.raise(replicaLag, r.LagSeconds, labels...)
	s.raise(replicaGone, oneIf(r.State == Gone), labels...)
	if r.State == Gone {
		return // alerts take any other series for a replica that is here
	}
	if r.Waiting != "" {
		s.raise(replicaWaiting, 1, append(labels, r.Waiting)...)
	}
	s.add(replicaStates, 1, string(r.State))
	s.raise(replicaStopped, oneIf(r.State == Stopped), labels...)
	s.raise(replicaDetour, oneIf(r.Detour != ""), labels...)
	s.add(replicaBytes, float64(r.BytesSent), labels...)
}

func oneIf(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
