package testbed

import (
	"bytes"
	"io"
	"net/http"
	"net/http/cgi"
	"os"
	"path/filepath"
	"strings"
)

// Git serves a new repository at path, such as "/team/app.git", and returns
// its folder. See GitRepository.
func (h *Host) Git(path string) string {
	h.bed.t.Helper()
	dir, handler := h.bed.GitRepository(path)
	h.Mux.Handle(path+"/", handler)
	return dir
}

// GitRepository makes a bare repository whose branch main holds a README, and
// a handler that serves it under path by smart HTTP, pushes included.
func (b *Bed) GitRepository(path string) (dir string, handler http.Handler) {
	b.t.Helper()
	Needs(b.t, "git")
	root, err := os.MkdirTemp(b.Work, "git")
	Must(b.t, err)
	dir = filepath.Join(root, path)
	b.Run("git", "init", "--quiet", "--bare", "--template=", "--initial-branch=main", dir).OK()
	seed := b.Command("git", "-C", dir, "fast-import", "--quiet")
	seed.Stdin = strings.NewReader("commit refs/heads/main\ncommitter Test <test@example.test> 1700000000 +0000\n" +
		"data 6\nfirst\nM 644 inline README\ndata 6\nhello\n")
	b.Start(seed).Wait().OK()

	backend := &cgi.Handler{
		Path: lookPath("git", searchPath()), Args: []string{"http-backend"}, Dir: root, Stderr: io.Discard,
		Env: []string{"GIT_PROJECT_ROOT=" + root, "GIT_HTTP_EXPORT_ALL=1", "GIT_CONFIG_NOSYSTEM=1", "REMOTE_USER=test", "HOME=" + root},
	}
	return dir, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// CGI needs the length of the body, and git sends large ones in chunks.
		body, err := io.ReadAll(r.Body)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
		backend.ServeHTTP(w, r)
	})
}
