package e2e

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"encoding/pem"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/creack/pty"
	"github.com/jackc/pgx/v5"
)

// ask is a Go client on its defaults.
func ask(args []string) error {
	request, _ := http.NewRequest(http.MethodGet, args[0], nil)
	request.Header.Set("Authorization", "Bearer "+os.Getenv("API_KEY"))
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	_, err = io.Copy(os.Stdout, response.Body)
	return err
}

// queryPostgres also cancels a query, which takes a second connection.
func queryPostgres([]string) error {
	ctx := context.Background()
	conn, err := pgx.Connect(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		return err
	}
	var answer string
	if err := conn.QueryRow(ctx, "select current_user || $1", " by pgx").Scan(&answer); err != nil {
		return err
	}
	go func() {
		for conn.PgConn().CancelRequest(ctx) == nil {
			continue
		}
	}()
	_, err = conn.Exec(ctx, "select pg_sleep(60)")
	fmt.Println(answer, err)
	return nil
}

func descendants(pid string) (all []string) {
	lists, _ := filepath.Glob("/proc/" + pid + "/task/*/children")
	for _, list := range lists {
		children, _ := os.ReadFile(list)
		for child := range strings.FieldsSeq(string(children)) {
			all = append(append(all, child), descendants(child)...)
		}
	}
	return all
}

// memoryOf returns all that a process can write, which takes in its variables and arguments.
func memoryOf(pid string) (all []byte) {
	maps, _ := os.ReadFile("/proc/" + pid + "/maps")
	memory, _ := os.Open("/proc/" + pid + "/mem")
	defer memory.Close()
	for line := range strings.Lines(string(maps)) {
		var start, end int64
		if _, err := fmt.Sscanf(line, "%x-%x rw", &start, &end); err == nil {
			region := make([]byte, end-start)
			size, _ := memory.ReadAt(region, start)
			all = append(all, region[:size]...)
		}
	}
	return all
}

func filesIn(dirs ...string) (all []byte) {
	for _, dir := range dirs {
		_ = filepath.WalkDir(dir+"/", func(name string, entry fs.DirEntry, _ error) error {
			if entry != nil && entry.Type().IsRegular() {
				data, _ := os.ReadFile(name)
				all = append(all, data...)
			}
			return nil
		})
	}
	return all
}

func TestTheRealValueIsNowhereInside(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can read init's memory")
	}
	p, value := newProject(t), rand.Text()
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, r.Header.Get("Authorization") == "Bearer "+value, r.Header)
	}))
	defer server.Close()
	p.check(os.WriteFile(p.root+"/root.pem", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE",
		Bytes: server.Certificate().Raw}), 0o600))
	p.check(os.WriteFile(p.root+"/config.toml",
		[]byte("credentials.test = { env = 'API_KEY', hosts = ['example.com'] }"), 0o600))
	p.check(os.WriteFile(p.dir+"/.env", []byte("COPY="+value), 0o600))
	// places runs a command that has the value handed to it in every way, and says where that then is.
	places := func(flags ...string) (found []string) {
		cmd := p.command("cordon", slices.Concat([]string{"run", "--config", "../config.toml", "--ca-file",
			"../root.pem", "--env", "API_KEY", "--env", "OTHER=a" + value,
			"--resolve", "example.com=" + server.Listener.Addr().String(), "--report", "../home/report.json"}, flags,
			[]string{
				"-c", "answer=$(probe ask https://example.com/); echo $answer " + value +
					" $(cat .env) | tee /tmp/copy ~/copy; read",
			})...)
		cmd.Env = append(cmd.Env, "API_KEY="+value)
		input, _ := cmd.StdinPipe()
		output, _ := cmd.StdoutPipe()
		p.check(cmd.Start())
		line, _ := bufio.NewReader(output).ReadBytes('\n')
		inside := descendants(fmt.Sprint(cmd.Process.Pid))
		root := "/proc/" + inside[0] + "/root"
		look := func(place string, data []byte) {
			if bytes.Contains(data, []byte(value)) {
				found = append(found, place)
			}
		}
		look("output", line)
		look("init", memoryOf(inside[0]))
		look("command", memoryOf(inside[1]))
		look("files", filesIn(root+"/run", root+"/tmp", root+p.dir))
		_, _ = io.WriteString(input, "\n")
		p.check(cmd.Wait())
		look("state", filesIn(p.root+"/home"))
		return append(found, strings.Fields(string(line))[0])
	}
	if got := places("--credential", "test"); !slices.Equal(got, []string{"true"}) {
		t.Errorf("with a placeholder, the server should have the value, and nothing else: %q", got)
	}
	if got := places(); len(got) != 6 {
		t.Errorf("with none, it should be everywhere: %q", got)
	}
}

func TestAPastedSecretIsStoredWhole(t *testing.T) {
	p := newProject(t)
	cmd := p.command("cordon", "secret", "set", "A")
	cmd.Env = append(cmd.Env, "DBUS_SESSION_BUS_ADDRESS=unix:path="+p.root+"/no-bus")
	terminal, err := pty.Start(cmd)
	p.check(err)
	defer terminal.Close()
	screen, long := bufio.NewReader(terminal), strings.Repeat("x", 5000)
	_, _ = screen.ReadString(':')
	_, _ = io.WriteString(terminal, "firstt\x7f\r"+long+"\r")
	shown, _ := io.ReadAll(screen)
	p.check(cmd.Wait())
	got, _, _ := p.run("run", "--env", "A=secret:A", "--", "printenv", "A")
	if got != "first\n"+long+"\n" || bytes.Contains(shown, []byte("xxxx")) {
		t.Errorf("stored %.20q, and showed %.200q", got, shown)
	}
}
