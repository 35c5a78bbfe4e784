package e2e

import (
	"bufio"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/test/testenv"
)

// get reads no proxy variable, and prints the protocol and the body.
func get(args []string) error {
	client := http.Client{
		Transport: &http.Transport{ForceAttemptHTTP2: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}},
	}
	response, err := client.Get(args[0])
	if err != nil {
		return err
	}
	defer response.Body.Close()
	fmt.Print(response.Proto, " ")
	_, err = io.Copy(os.Stdout, response.Body)
	return err
}

// raceSocket connects to its own socket while it swaps in the host's, both in the address and behind a link.
func raceSocket(args []string) error {
	own, err := net.Listen("unix", "o")
	if err != nil {
		return err
	}
	defer own.Close()
	go greet(own, "own")
	address := &unix.RawSockaddrUnix{Family: unix.AF_UNIX}
	go func() {
		for {
			for _, name := range []byte{'o', args[0][0], 'l'} {
				address.Path[0] = int8(name)
				_, _ = os.Symlink(string(name), "next"), os.Rename("next", "l")
			}
		}
	}()
	answers := map[string]int{}
	for answers["own"] < 2000 {
		fd, _ := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM, 0)
		_, _, errno := unix.Syscall(unix.SYS_CONNECT, uintptr(fd), uintptr(unsafe.Pointer(address)),
			unix.SizeofSockaddrUnix)
		if errno == 0 {
			greeting := make([]byte, 4)
			size, _ := unix.Read(fd, greeting)
			answers[string(greeting[:max(size, 0)])]++
		}
		_ = unix.Close(fd)
	}
	if answers["host"] > 0 {
		return errors.New("reached the host's socket")
	}
	return nil
}

// swarm waits for a line before it opens its connections, and again once it has closed them.
func swarm(args []string) error {
	pause := func() {
		fmt.Println("waiting")
		_, _ = os.Stdin.Read(make([]byte, 1))
	}
	pause()
	conns, failures := make([]net.Conn, number(args[1])), make([]error, number(args[1]))
	var group sync.WaitGroup
	for i := range conns {
		group.Go(func() { conns[i], failures[i] = net.Dial("tcp", args[0]) })
	}
	group.Wait()
	if errors.Join(failures...) != nil {
		return errors.Join(failures...)
	}
	for i, conn := range conns {
		sent := fmt.Sprintln(i, strings.Repeat("x", 20_000))
		_, _ = io.WriteString(conn, sent)
		if got, err := bufio.NewReader(conn).ReadString('\n'); got != sent {
			return fmt.Errorf("connection %d got %.20q, %w", i, got, err)
		}
	}
	for i, conn := range conns {
		tcp, _ := conn.(*net.TCPConn)
		if i%2 == 0 {
			_ = tcp.SetLinger(0)
		}
		_ = conn.Close()
	}
	pause()
	return nil
}

func TestThousandsOfConnections(t *testing.T) {
	testenv.Slow(t)
	needGuard(t)
	p := newProject(t)
	server, err := net.Listen("tcp", "127.0.0.1:0")
	p.check(err)
	defer server.Close()
	go func() {
		for conn, err := server.Accept(); err == nil; conn, err = server.Accept() {
			go func() {
				defer conn.Close()
				_, _ = io.Copy(struct{ io.Writer }{conn}, struct{ io.Reader }{conn}) // with no pipe for each
			}()
		}
	}()
	if limit := new(syscall.Rlimit); syscall.Getrlimit(syscall.RLIMIT_NOFILE, limit) != nil || limit.Max < 4096 {
		t.Skip("this test needs 4,096 open files")
	}
	cmd := p.command("cordon", "run", "--allow", "echo.test:7", "--resolve", "echo.test="+server.Addr().String(),
		"--report", "report.json", "--", "probe", "swarm", "echo.test:7", "2000")
	input, _ := cmd.StdinPipe()
	output, _ := cmd.StdoutPipe()
	cmd.Stderr = cmd.Stdout
	p.check(cmd.Start())
	lines := bufio.NewScanner(output)
	// This covers init too: a client's socket that it kept would keep the gateway's end open.
	descriptors := func() (count int) {
		entries, err := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", cmd.Process.Pid))
		p.check(err)
		for _, entry := range entries {
			target, _ := os.Readlink(entry)
			if strings.HasPrefix(target, "socket:") || strings.HasPrefix(target, "pipe:") {
				count++
			}
		}
		return count
	}
	before := 0
	for range 2 {
		lines.Scan()
		if lines.Text() != "waiting" {
			t.Fatal(lines.Text())
		} else if before == 0 {
			before = descriptors() + 2 // the watcher of credential files opens its pipe a little later
		}
		p.await("the descriptors to close", func() bool { return descriptors() <= before && before > 0 })
		_, _ = io.WriteString(input, "\n")
	}
	p.check(cmd.Wait())
	report, _ := os.ReadFile(p.dir + "/report.json")
	if strings.Count(string(report), `"count": 1,`) != 1000 ||
		!strings.Contains(string(report), `"count": 1000,`) {
		t.Errorf("the report does not count 2,000 connections: %.500s", report)
	}
}
