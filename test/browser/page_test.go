package browser

import (
	"fmt"
	"io"
	"regexp"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/wire"
	"binlogmend/test/corpus"
	"binlogmend/test/forge"
	"binlogmend/test/testbed"
)

const markup = "<script>alert(1)</script>"

// history has a row for a table with id 0 that is named like markup, and then a row for it or for its twin.
func history() corpus.File {
	named, twin := forge.NewTable(0, markup, forge.Key), forge.NewTable(0, "twin", forge.Key)
	log := forge.NewLog(false)
	log.Query("", "CREATE DATABASE shop")
	log.Query("shop", "CREATE TABLE `"+markup+"` (id INT PRIMARY KEY)")
	log.Transaction([]*forge.Table{named}, named.Insert(forge.Int32(1)))
	log.Transaction([]*forge.Table{named, twin}, twin.Insert(forge.Int32(2)))
	return corpus.File{Name: testbed.Origin.File, Data: log.Bytes}
}

// scene is a real primary, proxy and replica, and the page that shows them.
type scene struct {
	*tab
	primary, replica *testbed.Server
	proxy            *testbed.Proxy
	row              string // selects the replica's row
}

// The page is opened once, and must follow all that happens with no reload.
func TestThePageFollowsARealProxy(t *testing.T) {
	t.Parallel()
	testbed.Need(t, testbed.MariaDB)
	s, web := scene{tab: newTab(t)}, testbed.FreeAddress()
	s.primary = testbed.Start(t, testbed.MariaDB, testbed.Options{History: []corpus.File{history()}})
	s.replica = testbed.Start(t, testbed.MariaDB, testbed.Options{ServerID: 900})
	s.proxy = testbed.StartProxy(t, testbed.ProxyOptions{Primary: s.primary.Addr, Extra: "schema_evidence: false\nhttp: {listen: " + web + "}\n"})
	s.row = "#replica-900-1"
	testbed.Eventually(t, "the page", func() bool { return chromedp.Do(s.ctx, chromedp.Navigate("http://"+web+"/")) == nil })
	s.value("window.neverReloaded = true")

	s.allIsWell()
	s.aCrowdFitsAPhone()
	s.aChangeKeepsScrollAndSelection()
	s.aReplicaStops()
	s.theCommandIsCopiedByKeyboard()
	s.thePrimaryIsAway()
	s.wantQuietConsole()
	s.theProxyIsLostAndFound()
	s.want("window.neverReloaded", "true")
	s.want("performance.getEntriesByType('resource').filter(r => !r.name.startsWith(location.origin + '/')).length", "0")
}

func (s scene) allIsWell() {
	s.await("h1", "No replica reads")
	s.photograph("no-replica")
	end := s.primary.MustPosition(s.t)
	testbed.Must(s.t, s.replica.Follow(s.proxy.Addr, end))
	s.await("h1", "All is well", "1 replica is")
	s.await("#picture", s.primary.Addr, "answers", "Replica 900", "live", end.String(), "lag 0 s")
}

func (s scene) aCrowdFitsAPhone() {
	end := s.primary.MustPosition(s.t)
	for id := range uint32(199) {
		s.follow(100+id, end)
	}
	s.await("#picture", "197 more", "197 live")
	s.do(chromedp.EmulateViewport(360, 1500))
	s.want("document.documentElement.scrollWidth <= innerWidth", "true")
	s.photograph("phone")
	s.value("document.querySelector('#tables').scrollIntoView()")
	s.photograph("phone-replicas")
	s.do(chromedp.EmulateViewport(1200, 800))
}

// follow adds a reader that asks what a replica asks, and applies nothing.
func (s scene) follow(serverID uint32, from binlog.Position) {
	ctx := s.t.Context()
	client, err := wire.Dial(ctx, wire.Target{Address: s.proxy.Addr, User: testbed.User, Password: testbed.Password})
	testbed.Must(s.t, err)
	s.t.Cleanup(client.Close)
	for _, question := range []string{"SELECT UNIX_TIMESTAMP()", "SHOW VARIABLES LIKE 'SERVER_ID'"} {
		_, err = client.Query(ctx, question)
		testbed.Must(s.t, err)
	}
	stream, err := client.Dump(wire.DumpRequest{From: from, ServerID: serverID})
	testbed.Must(s.t, err)
	go func() { _, _ = io.Copy(io.Discard, stream) }()
}

func (s scene) selectText(selector string) {
	s.value(fmt.Sprintf("getSelection().selectAllChildren(document.querySelector(%q))", selector))
}

// A position is selected, which the change would replace.
func (s scene) aChangeKeepsScrollAndSelection() {
	const selected, top = "#replica-200-1 .position", "Math.round(document.querySelector('#replica-200-1').getBoundingClientRect().top)"
	before := s.text(selected)
	s.selectText(selected)
	s.value("document.querySelector('#replica-200-1').scrollIntoView()")
	place := s.value(top)

	s.primary.MustExec(s.t, "CREATE DATABASE news")
	after := s.primary.MustPosition(s.t).String()
	s.await(s.row, after)
	s.await("#fresh", "selected text is held still")
	s.want("getSelection()", before)
	s.want(top, place)
	s.want("scrollY > 1000", "true")

	s.value("getSelection().removeAllRanges()")
	s.await(selected, after)
}

// The replica's row moves from the last place to the first, with a selection in it.
func (s scene) aReplicaStops() {
	s.selectText(s.row + " th")
	testbed.Must(s.t, s.replica.Follow(s.proxy.Addr, testbed.Origin))
	s.await("h1", "Replica 900 on 127.0.0.1 is stopped at mysql-bin.000001:", markup)
	s.await("#replicas tbody", "Replica 900", "stopped", "BM01")
	s.want("getSelection()", "Replica 900")
	s.want("document.querySelectorAll('#replicas tbody').length", "200")
	s.await("#stops", "BM01", "shop.twin")
	s.await("#tables", "FLUSH LOCAL TABLES `shop`.`"+markup+"`")
	s.want("document.scripts.length", "1")
	s.want("document.title.includes('is stopped')", "true")
	s.value("getSelection().removeAllRanges(); scrollTo(0, 0)")
	s.photograph("stopped")
}

func (s scene) theCommandIsCopiedByKeyboard() {
	_, err := chromedp.CallBrowser(s.ctx, browser.SetPermission, browser.SetPermissionParams{
		Permission: &browser.PermissionDescriptor{Name: "clipboard-read"}, Setting: "granted",
	})
	testbed.Must(s.t, err)
	s.do(chromedp.Click("h1"), chromedp.KeyEvent(kb.Tab), chromedp.KeyEvent(kb.Enter))
	testbed.Eventually(s.t, "the copy", func() bool { return s.value("navigator.clipboard.readText()") != "" })
	command := strings.Fields(s.value("navigator.clipboard.readText()"))
	if out := testbed.Run(s.t, command[1:]...); command[1] != "explain" || !strings.Contains(out.Stdout, "shop.twin") {
		s.t.Errorf("%s gave %+v", command, out)
	}
}

func (s scene) thePrimaryIsAway() {
	s.selectText("#verdict") // which must not hold the old verdict still
	s.primary.Kill()
	s.await("h1", "The primary "+s.primary.Addr+" does not answer")
	s.await("#verdict", "binlogmend check --config "+s.proxy.ConfigPath, "when it is back", "Also: Replica 900")
	s.await("#primary", "away")
	s.value("getSelection().removeAllRanges()")

	const background = "getComputedStyle(document.body).backgroundColor"
	light := s.value(background)
	_, err := chromedp.Call(s.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: "dark"}},
	})
	testbed.Must(s.t, err)
	if s.value(background) == light {
		s.t.Errorf("in dark mode the background is still %s", light)
	}
	s.photograph("away-dark")
}

func (s scene) theProxyIsLostAndFound() {
	s.proxy.Kill()
	s.await("#lost", "has lost the proxy")
	s.photograph("lost")
	testbed.Must(s.t, s.proxy.Start())
	testbed.Eventually(s.t, "the notice to go", func() bool { return s.text("#lost") == "" })
	s.await("#stops", "None")
	// The browser itself reports each fetch that failed.
	messages := s.takeConsole()
	for _, message := range messages {
		if !strings.Contains(message, "Failed to load resource") {
			s.t.Errorf("the console has %q", message)
		}
	}
	if len(messages) == 0 {
		s.t.Error("the test does not hear the console")
	}
}

func TestTheDemoIsLiveOnThePage(t *testing.T) {
	t.Parallel()
	b := newTab(t)
	address := regexp.MustCompile(`http://\S+`).FindString(testbed.StartDemo(t, "http://", "--web"))
	b.do(chromedp.Navigate(address))
	b.await("h1", "All is well", "3 replicas")
	b.await("#tables", "FLUSH LOCAL TABLES `shop`.`notes`")
	b.await("#archive", testbed.Origin.String(), "mysql-bin.000002:")
	const bars = "document.querySelector('#charts .bars:not([d=\"\"])')?.getAttribute('d').split('M').length > 2"
	position := b.text("#replica-101-1 .position")
	testbed.Eventually(t, "the stream to go on", func() bool { return b.value(bars) == "true" && b.text("#replica-101-1 .position") != position })

	// The history is the proxy's, so a fresh page has it.
	b.do(chromedp.Reload())
	b.want(bars, "true")
	b.wantQuietConsole()
}
