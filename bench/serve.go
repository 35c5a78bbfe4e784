package main

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// api is a client of `cordon serve`.
type api struct {
	url, token string
	client     *http.Client
}

func (a api) post(route string, body, result any) error {
	data, _ := json.Marshal(body)
	request, err := http.NewRequest(http.MethodPost, a.url+route, bytes.NewReader(data))
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+a.token)
	response, err := a.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if data, err = io.ReadAll(response.Body); err != nil || response.StatusCode >= 300 {
		return fmt.Errorf("%s: %s: %s", route, response.Status, data)
	}
	return json.Unmarshal(data, result)
}

const loadClients = 16

// inParallel calls act for each number below count, from several goroutines. It returns the first error.
func inParallel(count int, act func(i int) error) error {
	var next atomic.Int64
	var failure atomic.Pointer[error]
	var clients sync.WaitGroup
	for range loadClients {
		clients.Go(func() {
			for i := int(next.Add(1)) - 1; i < count && failure.Load() == nil; i = int(next.Add(1)) - 1 {
				if err := act(i); err != nil {
					failure.CompareAndSwap(nil, &err)
				}
			}
		})
	}
	clients.Wait()
	if failure.Load() != nil {
		return *failure.Load()
	}
	return nil
}

func (b *bench) serve() error {
	transport := &http.Transport{MaxIdleConnsPerHost: loadClients, MaxConnsPerHost: loadClients}
	a := api{token: rand.Text(), client: &http.Client{Transport: transport}}
	server := exec.Command(b.cordon, "serve", "--listen", "127.0.0.1:0", "--workspaces", b.scratch+"/served")
	server.Env = append(os.Environ(), "CORDON_TOKEN="+a.token)
	log, err := server.StderrPipe()
	if err := errors.Join(err, os.Mkdir(b.scratch+"/served", 0o700), server.Start()); err != nil {
		return err
	}
	defer func() {
		_ = server.Process.Signal(os.Interrupt)
		_ = server.Wait()
	}()
	for lines := bufio.NewScanner(log); a.url == ""; {
		if !lines.Scan() {
			return errors.New("cordon serve did not start")
		}
		_, a.url, _ = strings.Cut(lines.Text(), "listening on ")
	}
	go func() { _, _ = io.Copy(os.Stderr, log) }()
	return b.load(a, server.Process.Pid)
}

// load runs many commands in many sandboxes. Each prints its sandbox's mark and its own number, so that output
// which reaches the wrong caller is noticed.
func (b *bench) load(a api, pid int) error {
	// Each init's heap grows until its first collection.
	const settling, measured = 30_000, 10_000
	var boxes [200]struct{ ID string }
	run := func(box int, script, want string) error {
		var result struct {
			Stdout, Stderr string
			ExitCode       int `json:"exit_code"`
		}
		body := map[string]any{"argv": []string{"sh", "-c", script}}
		err := a.post("/v1/sandboxes/"+boxes[box].ID+"/exec", body, &result)
		if err == nil && (result.Stdout != want || result.Stderr != want || result.ExitCode != 0) {
			err = fmt.Errorf("%s gave %+v, and not %q", script, result, want)
		}
		return err
	}
	start := time.Now()
	if err := inParallel(len(boxes), func(i int) error {
		if err := a.post("/v1/sandboxes", map[string]string{"workspace": fmt.Sprint("w", i)}, &boxes[i]); err != nil {
			return err
		}
		return run(i, "echo "+boxes[i].ID+" >/tmp/mark", "")
	}); err != nil {
		return err
	}
	fmt.Printf("%d sandboxes in %.1f s\n", len(boxes), time.Since(start).Seconds())
	var descriptors, mebibytes [2]float64
	for round, count := range []int{settling, measured} {
		start := time.Now()
		if err := inParallel(count, func(i int) error {
			box := i % len(boxes)
			script := fmt.Sprintf("read mark </tmp/mark; echo $mark %d; echo $mark %[1]d >&2", i)
			return run(box, script, fmt.Sprintln(boxes[box].ID, i))
		}); err != nil {
			return err
		}
		rate := float64(count) / time.Since(start).Seconds()
		descriptors[round], mebibytes[round] = held(pid)
		fmt.Printf("%d commands, %.0f a second, none failed or crossed: %.0f descriptors, %.0f MiB\n",
			count, rate, descriptors[round], mebibytes[round])
	}
	b.atMost("serve: descriptors after / before", descriptors[1]/descriptors[0], 1.01)
	b.atMost("serve: memory after / before", mebibytes[1]/mebibytes[0], 1.2)
	return nil
}
