package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// The day's project is a small Node server beside a large source folder.
const (
	dayServer = `require('http').createServer((_, reply) => reply.end(require('fs').readFileSync('page.txt')))
	.listen(5173, '127.0.0.1', () => require('fs').writeFileSync('ready', ''))`
	dayTest = `require('node:test')('the page is current', async () => require('assert').equal(
	await (await fetch('http://127.0.0.1:5173')).text(), require('fs').readFileSync('page.txt', 'utf8')))`

	startServer = `rm -f ready; node server.js >server.log 2>&1 & echo $! >server.pid; until [ -e ready ]; do kill -0 $! || exit; sleep 0.01; done; `
	stopServer  = `kill $(cat server.pid)`
)

// round is twenty commands of an agent's. # stands for the round's number.
func round() []string {
	return []string{
		"git status --short",
		"ls -la src/net/http",
		"grep -rn 'func.*ServeHTTP' src | head -20",
		"find src -name '*transport*.go'",
		"sed -n '#00,#80p' src/net/http/server.go",
		"grep -rln ErrServerClosed src",
		"cat package.json | head -5",
		"wc -l src/net/*.go | tail -1",
		"sed -i 's/^package http$/package http \\/\\/ #/' src/net/http/doc.go; echo '// #' >>src/net/http/status.go",
		"mkdir -p notes; cat >notes/#.md <<END\nround #\nEND",
		"echo page # >page.txt",
		"git diff",
		"grep -n StatusTeapot -r src/net",
		"head -40 src/net/url/url.go",
		"curl -fsS --noproxy '*' 127.0.0.1:5173",
		"node --test server.test.js",
		"tail -5 src/net/http/status.go",
		"git add -A && git commit -qm 'round #'",
		"git log --oneline -5",
		"git show --stat HEAD",
	}
}

// day returns 200 commands. Where no process outlasts its command, each one that
// needs the server has to start it.
func day(rounds int, lasting bool) []string {
	var scripts []string
	for n := range rounds {
		for _, script := range round() {
			if needsServer := strings.HasPrefix(script, "curl") || strings.HasPrefix(script, "node"); needsServer && !lasting {
				script = startServer + script + "; status=$?; " + stopServer + "; exit $status"
			}
			scripts = append(scripts, strings.ReplaceAll(script, "#", fmt.Sprint(n+1)))
		}
	}
	scripts[1], scripts[2], scripts[len(scripts)-1] = "npm ci --offline", "true", "true"
	if lasting {
		scripts[2], scripts[len(scripts)-1] = startServer, stopServer
	}
	return scripts
}

func dayRow(w *world) ([]contender, error) {
	dir, err := w.npmProject("day")
	if err == nil {
		err = writeFiles(dir, map[string]string{
			"server.js": dayServer, "server.test.js": dayTest, "page.txt": "", ".gitignore": "node_modules\nready\nserver.log\nserver.pid\n",
		})
	}
	if err == nil {
		err = w.shell(dir, `mkdir src; cp -R "$(go env GOROOT)/src/net" src; chmod -R u+w src; git add -A; git commit -qm morning; git tag morning`)
	}
	session := w.session(dir)
	return each(slices.Concat([]sandbox{native(), session}, w.theirs()), func(s sandbox) ([]float64, error) {
		if err := errors.Join(w.shell(dir, "deadbolt stop; git reset -q --hard morning; git clean -qfdx"), settle(dir)); err != nil {
			return nil, err
		}
		var total, failed float64
		for _, script := range day(max(1, 10/w.fraction), !s.peer) {
			took, _, err := timed(w.inside(s, dir, "bash", "-c", script))
			if err != nil && !s.peer {
				return nil, err
			} else if err != nil {
				failed++
			}
			total += took.Seconds() * 1000
		}
		return []float64{total, failed}, nil
	}), err
}
