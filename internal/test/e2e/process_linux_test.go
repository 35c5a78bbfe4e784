package e2e

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
)

func nativeAndNone(t *testing.T, test func(p project, backend string)) {
	for _, backend := range []string{"native", "none"} {
		t.Run(backend, func(t *testing.T) { test(newProject(t), "--backend="+backend) })
	}
}

func TestBytesPassUnchanged(t *testing.T) { nativeAndNone(t, bytesPassUnchanged) }

func bytesPassUnchanged(p project, backend string) {
	data := make([]byte, 4<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	cmd := p.command("cordon", "run", backend, "--", "cat")
	cmd.Stdin = bytes.NewReader(data)
	if output, err := cmd.Output(); err != nil || !bytes.Equal(output, data) {
		p.Errorf("cat returned %d bytes of %d, or other ones: %v", len(output), len(data), err)
	}
	stdout, _, _ := p.run("run", backend, "--", "printf", "[%s]", "\xff\xfe\n", "--help")
	if stdout != "[\xff\xfe\n][--help]" {
		p.Errorf("the arguments arrived as %q", stdout)
	}
}

// startReady starts cmd, and waits for its first line.
func (p project) startReady(cmd *exec.Cmd) (rest io.Reader) {
	p.Helper()
	reader, writer, err := os.Pipe()
	p.check(err)
	p.Cleanup(func() { _ = reader.Close() })
	cmd.Stdout = writer
	p.check(cmd.Start())
	p.check(writer.Close())
	lines := bufio.NewReader(reader)
	_, err = lines.ReadString('\n')
	p.check(err)
	return lines
}

func TestSignalsReachTheCommand(t *testing.T) {
	nativeAndNone(t, func(p project, backend string) {
		for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT,
			syscall.SIGUSR1} {
			for script, want := range map[string]int{
				fmt.Sprintf("trap 'exit 42' %d; echo; while :; do sleep 0.01; done", signal): 42,
				"echo; exec sleep 600": 128 + int(signal),
			} {
				cmd := p.command("cordon", "run", backend, "--", "sh", "-c", script)
				p.startReady(cmd)
				p.check(cmd.Process.Signal(signal))
				_ = cmd.Wait()
				if cmd.ProcessState.ExitCode() != want {
					p.Errorf("%v to %q: %v, want status %d", signal, script, cmd.ProcessState, want)
				}
			}
		}
	})
}

// The daemon holds standard output, so the end of that shows that it is gone.
const daemon = "(setsid sh -c 'trap \"\" HUP TERM; echo; : >ready; exec sleep 600' &); "

func TestNothingOutlivesTheRun(t *testing.T) {
	nativeAndNone(t, func(p project, backend string) {
		for _, killed := range []bool{false, true} {
			script := daemon + "until rm ready 2>/dev/null; do sleep 0.01; done"
			if killed {
				script += "; sleep 600"
			}
			cmd := p.command("cordon", "run", backend, "-c", script)
			output := p.startReady(cmd)
			if killed {
				p.check(cmd.Process.Kill())
			}
			ended := make(chan struct{})
			go func() {
				_, _ = io.Copy(io.Discard, output)
				close(ended)
			}()
			p.await("the daemon to end", func() bool {
				select {
				case <-ended:
					return true
				default:
					return false
				}
			})
			if err := cmd.Wait(); (err != nil) != killed {
				p.Errorf("killed = %v, and the run ended with %v", killed, err)
			}
		}
	})
}

func TestThirtyRunsAtOnce(t *testing.T) {
	p := newProject(t)
	p.check(p.command("git", "init", "-q", "--template=").Run())
	var runs sync.WaitGroup
	for i := range 30 {
		runs.Go(func() {
			name := fmt.Sprint("file", i)
			output, err := p.command("cordon", "run", "--allow", "a.test", "-c",
				"touch ~/"+name+" "+name+"; git status >/dev/null").CombinedOutput()
			if err != nil || len(output) > 0 || !p.exists(name) {
				t.Errorf("run %d: %v: %s", i, err, output)
			}
		})
	}
	runs.Wait()
	if stdout, _, _ := p.run("run", "-c", "ls ~ | wc -l"); stdout != "30\n" {
		t.Errorf("the private home holds %q files, want 30", stdout)
	}
}

func TestSocketOnAStreamIsNotHandedIn(t *testing.T) {
	p := newProject(t)
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	p.check(err)
	defer listener.Close()
	socket, err := listener.File()
	p.check(err)
	defer socket.Close()
	for want, argv := range map[string][]string{"socket:": {"readlink"}, "pipe:": {"cordon", "run", "readlink"}} {
		cmd := p.command(argv[0], append(argv[1:], "/proc/self/fd/2")...)
		cmd.Stderr = socket
		if output, err := cmd.Output(); !strings.HasPrefix(string(output), want) {
			t.Errorf("%v got %q (%v), want a %s", argv, output, err, want)
		}
	}
}

func TestFiveThousandPathRules(t *testing.T) {
	p := newProject(t)
	var read, deny []string
	for i := range 2500 {
		read, deny = append(read, fmt.Sprintf("'%s/shown%d'", p.root, i)), append(deny, fmt.Sprintf("'secret%d'", i))
		p.check(os.WriteFile(fmt.Sprint(p.root, "/shown", i), []byte("shown\n"), 0o644))
		p.check(os.WriteFile(fmt.Sprint(p.dir, "/secret", i), []byte("secret\n"), 0o644))
	}
	config := fmt.Sprintf("[filesystem]\nread = [%s]\ndeny_read = [%s]\n", strings.Join(read, ",\n"),
		strings.Join(deny, ",\n"))
	p.check(os.WriteFile(p.root+"/many.toml", []byte(config), 0o644))
	stdout, stderr, status := p.run("run", "--config", "../many.toml", "-c", "cat ../shown* secret*")
	if status != 0 || stdout != strings.Repeat("shown\n", 2500) {
		t.Errorf("status %d, %d shown, %d secret: %s", status, strings.Count(stdout, "shown"),
			strings.Count(stdout, "secret"), stderr)
	}
}
