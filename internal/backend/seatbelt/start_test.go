package seatbelt

import (
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cordon/cordon/internal/core/host/backend/initproc"
	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/test/testenv"
)

// standInLog prints two runs' denials, and the last one once the stand-in for sandbox-exec has been run.
const standInLog = `#!/bin/sh
dir=${0%/*} tag=${5#*\"}; tag=${tag%\"}
say() { printf '{"processID":0,"eventMessage":"Sandbox: sh(1) deny(1) %s\\n%s"}\n' "$1" "$2"; }
echo $$ > "$dir/pid"
echo "Filtering the log data"
say "network-bind local:*:1" cordon-OTHER
until grep -qs "$tag-end" "$dir/marked"; do sleep 0.01; done
say "network-bind local:*:2" "$tag"
say "network-bind local:*:2" "$tag"
say "file-read-data /private/etc/hosts" "$tag-end"
exec sleep 60
`

// standIn returns a backend with scripts for its tools, and what its init has been sent once that has ended.
func standIn(t *testing.T, s site, log string) (b Backend, received func() []*link.Message) {
	dir := testenv.Tree(t, map[string]string{
		"log": log, "sandbox-exec": "#!/bin/sh\necho \"$2\" > \"${0%/*}/marked\"\n",
	})
	var messages []*link.Message
	done := make(chan struct{})
	b = New(s.config, func() (*initproc.Process, error) {
		ends, err := link.SocketPair()
		if err != nil {
			return nil, err
		}
		go func() {
			defer close(done)
			far := link.NewConn(ends[1], link.MaxToInit)
			defer far.Close()
			for message, fds, err := far.Receive(); err == nil; message, fds, err = far.Receive() {
				for _, fd := range fds {
					address, _ := syscall.Getsockname(fd)
					message.Text = "127.0.0.1:" + strconv.Itoa(address.(*syscall.SockaddrInet4).Port)
				}
				link.CloseAll(fds)
				messages = append(messages, message)
			}
		}()
		return initproc.New(link.NewConn(ends[0], link.MaxToSupervisor), func() { <-done }, func() {}), nil
	})
	b.tools = tools{dir + "/sandbox-exec", dir + "/log", time.Minute}
	return b, func() []*link.Message { return messages }
}

func finish(init *initproc.Process) (reported []string) {
	init.Finish(func(m *link.Message) { reported = append(reported, m.Text) })
	init.End()
	return reported
}

func TestEachRunHasPortsOfItsOwn(t *testing.T) {
	s := planAt(t, testenv.Tree(t, repository), "ws", "network.host_ports=5432")
	s.plan.Walls.CredentialPorts = []uint16{61081}
	s.plan.Env["BASE"], s.plan.Env["OTHER"] = "http://127.0.0.1:61081/v1", "127.0.0.1:610810 127.0.0.1:5432"
	b, received := standIn(t, s, standInLog)
	init, err := b.Start(s.plan)
	if err != nil {
		t.Fatal(err)
	}
	finish(init)
	messages := received()
	if len(messages) != 3 || messages[0].Number != link.GatewayPort || messages[1].Number != 61081 ||
		messages[2].Kind != link.Confine {
		t.Fatalf("init got %+v", messages)
	}
	gateway, credential := messages[0].Text, messages[1].Text
	for name, want := range map[string]string{
		"HTTPS_PROXY": "http://" + gateway, "ALL_PROXY": "socks5h://" + gateway, "BASE": "http://" + credential + "/v1",
		"OTHER": "127.0.0.1:610810 127.0.0.1:5432",
	} {
		if got := s.plan.Env[name]; got != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
	m := load(messages[2].Command.Argv[1:])
	for address, want := range map[string]bool{
		gateway: true, credential: true, "127.0.0.1:5432": true, "127.0.0.1:61080": false,
	} {
		if m.allowsWith("network-outbound", "remote", strings.Replace(address, "127.0.0.1", "tcp localhost",
			1)) != want {
			t.Errorf("%s: want %v", address, want)
		}
	}
}

func TestBlocksComeFromTheLog(t *testing.T) {
	s := planAt(t, testenv.Tree(t, repository), "ws")
	b, _ := standIn(t, s, standInLog)
	init, err := b.Start(s.plan)
	if err != nil {
		t.Fatal(err)
	}
	if got := finish(init); !slices.Equal(got, []string{"a server on port 2"}) {
		t.Errorf("got %q", got)
	}
	pid, _ := os.ReadFile(strings.TrimSuffix(b.log, "log") + "pid")
	for deadline := time.Now().Add(10 * time.Second); isRunning(t,
		strings.TrimSpace(string(pid))); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the log's reader outlived the run")
		}
	}
}

func isRunning(t *testing.T, pid string) bool {
	state := strings.TrimSpace(testenv.Shell(t, "/", "ps -o stat= -p "+pid+" || true"))
	return state != "" && state[0] != 'Z'
}

func TestALogThatFailsHoldsNoRunUp(t *testing.T) {
	for script, patience := range map[string]time.Duration{
		"exit 1": time.Minute, "exec sleep 60": 10 * time.Millisecond,
	} {
		s := planAt(t, testenv.Tree(t, repository), "ws")
		b, _ := standIn(t, s, "#!/bin/sh\n"+script+"\n")
		b.patience = patience
		began := time.Now()
		init, err := b.Start(s.plan)
		if err != nil {
			t.Fatal(err)
		}
		if got := finish(init); got != nil || time.Since(began) > 30*time.Second {
			t.Errorf("%s: got %q after %v", script, got, time.Since(began))
		}
	}
}

func TestAPortOfTheHostsCannotBePublished(t *testing.T) {
	server, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	s := planAt(t, testenv.Tree(t, repository), "ws", fmt.Sprint("network.publish=", server.Addr().(*net.TCPAddr).Port))
	b, _ := standIn(t, s, standInLog)
	if _, err := b.Start(s.plan); err == nil || !strings.Contains(err.Error(), "in use on the host") {
		t.Errorf("got %v", err)
	}
	// A probe that failed too would blame the host, and so allow the fallback.
	minimal, err := layout.Minimal(layout.Shape{Unmounted: true, Scratch: s.root + "/scratch"})
	init, startErr := b.Start(minimal)
	if err = errors.Join(err, startErr); err != nil {
		t.Fatal(err)
	}
	init.End()
}
