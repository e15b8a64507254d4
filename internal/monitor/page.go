package monitor

import (
	"bytes"
	"embed"
	"html/template"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"binlogmend/internal/terminal"
)

// The page is made here, whole. Its script only fetches it again, and carries over what has changed.
//
//go:embed page
var pageFiles embed.FS

// pagePolicy lets the page load its own files, and nothing else. No inline script or style runs.
const pagePolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

var pageTemplate = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("page.html").Funcs(template.FuncMap{
		"text":    terminal.Escape,
		"seconds": seconds,
		"join":    func(names []string) string { return strings.Join(names, ", ") },
		"number":  func(n uint64) string { return humanize.Comma(int64(n)) },
		"size":    func(n int64) string { return humanize.IBytes(uint64(max(n, 0))) },
		"traffic": humanize.IBytes,
		"time":    func(t time.Time) string { return t.Local().Format("Jan 2 15:04:05") },
	}).ParseFS(pageFiles, "page/*.html"))
})

// handlePage adds the status page and its files.
func handlePage(mux *http.ServeMux, source Source, past *history) {
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) {
		var page bytes.Buffer
		if err := pageTemplate().Execute(&page, viewOf(source.Status().tidy(), past.all(), time.Now())); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		confine(w.Header())
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		_, _ = page.WriteTo(w) // fails only if the client has left
	})
	for _, name := range []string{"page.css", "page.js", "icon.svg"} {
		mux.HandleFunc("GET /"+name, func(w http.ResponseWriter, r *http.Request) {
			confine(w.Header())
			http.ServeFileFS(w, r, pageFiles, "page/"+name)
		})
	}
}

func confine(header http.Header) {
	header.Set("Content-Security-Policy", pagePolicy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("Cache-Control", "no-store")
}
