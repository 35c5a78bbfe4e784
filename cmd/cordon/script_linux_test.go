package main

import (
	"archive/zip"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/cordon/cordon/internal/guest"
	"github.com/cordon/cordon/internal/testenv"
)

type testKey struct{}

// TestScripts runs testdata/*.txt. Each starts in $WORK/ws, with HOME at $WORK/home.
func TestScripts(t *testing.T) {
	needSandbox(t)
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			env.Values[testKey{}] = env.T()
			env.Cd = env.WorkDir + "/ws"
			env.Setenv("HOME", env.WorkDir+"/home")
			return errors.Join(os.MkdirAll(env.Cd, 0o755), os.MkdirAll(env.WorkDir+"/home", 0o755))
		},
		Condition: func(name string) (bool, error) {
			switch name {
			case "root":
				return os.Geteuid() == 0, nil
			case "guard":
				return !strings.Contains(hostPolicy(), noGuard), nil
			case "landlock-sockets":
				return guest.LandlockABI() >= 9, nil
			}
			return false, fmt.Errorf("unknown condition %q", name)
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"need": need, "exits": exits, "serve": serve, "hits": hits, "listen": listen, "zip": zipFolder,
		},
	})
}

// need PROGRAM... skips the script, or fails it in CI, if one is missing. "guard" is the write guard.
func need(ts *testscript.TestScript, _ bool, programs []string) {
	if t, ok := ts.Value(testKey{}).(testscript.T); ok {
		for _, program := range programs {
			if program == "guard" {
				needGuard(t)
			} else {
				testenv.Need(t, program)
			}
		}
	}
}

// exits STATUS PROGRAM ARG... is exec, with the exit status checked.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	status, err := 0, ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		status, err = exit.ExitCode(), nil
	}
	if ts.Check(err); strconv.Itoa(status) != args[0] {
		ts.Fatalf("exit status %d, want %s", status, args[0])
	}
}

// serve [DIR] starts a web server on loopback, at $SERVER, and the same with TLS at $TLS_SERVER.
func serve(ts *testscript.TestScript, _ bool, args []string) {
	var count atomic.Int64
	files := http.FileServer(http.Dir(ts.MkAbs(cmp.Or(append(args, ".")...))))
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/hits":
			fmt.Fprint(w, count.Swap(0))
		case len(args) > 0:
			files.ServeHTTP(w, r)
		default:
			count.Add(1)
			fmt.Fprintln(w, "hello from", r.Host)
		}
	})
	for name, server := range map[string]*httptest.Server{"SERVER": httptest.NewServer(handler), "TLS_SERVER": httptest.NewTLSServer(handler)} {
		ts.Defer(server.Close)
		_, port, _ := net.SplitHostPort(server.Listener.Addr().String())
		ts.Setenv(name, server.Listener.Addr().String())
		ts.Setenv(name+"_PORT", port)
	}
}

// hits N checks how many requests the servers have had since the last check.
func hits(ts *testscript.TestScript, _ bool, args []string) {
	response, err := http.Get("http://" + ts.Getenv("SERVER") + "/hits")
	ts.Check(err)
	defer response.Body.Close()
	var count string
	if _, err = fmt.Fscan(response.Body, &count); err != nil || count != args[0] {
		ts.Fatalf("the servers had %s requests, want %s", count, args[0])
	}
}

// listen ADDRESS opens a Unix socket.
func listen(ts *testscript.TestScript, _ bool, args []string) {
	listener, err := net.Listen("unix", args[0])
	ts.Check(err)
	ts.Defer(func() { _ = listener.Close() })
}

// zip DIR FILE packs DIR/HOST/MODULE/* as a Go module, which may list no folders.
func zipFolder(ts *testscript.TestScript, _ bool, args []string) {
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	files, _ := fs.Glob(os.DirFS(args[0]), "*/*/*")
	for _, name := range files {
		member, err := archive.Create(name)
		ts.Check(err)
		_, err = io.WriteString(member, ts.ReadFile(args[0]+"/"+name))
		ts.Check(err)
	}
	ts.Check(archive.Close())
	ts.Check(os.WriteFile(args[1], packed.Bytes(), 0o644))
}
