package main

import (
	"bufio"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"time"
)

// The targets.
const (
	mostAddedMillis = 0.5
	leastThroughput = 0.7
)

const (
	clientVerb  = "network-client"
	connections = 500
	bulkBytes   = 1 << 30
	chunkBytes  = 256 << 10
)

// route is one way for the client to reach the server. Its samples are by the client's own clock.
type route struct {
	name             string
	argv             []string
	connect, in, out []float64
}

func (b *bench) network() error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	defer listener.Close()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go serve(conn)
		}
	}()
	dir, server := b.scratch+"/network", listener.Addr().String()
	self, err := os.Executable()
	const srtSettings = `{
		"network": {"allowedDomains": ["127.0.0.1"], "deniedDomains": []},
		"filesystem": {"denyRead": [], "allowWrite": ["."], "denyWrite": []}}`
	err = errors.Join(err, os.Mkdir(dir, 0o700), command(dir, "cp", self, "client"),
		os.WriteFile(dir+"/srt.json", []byte(srtSettings), 0o600))
	if err != nil {
		return err
	}
	inCordon := []string{
		b.cordon, "run", "--allow", "bench.test:9000", "--resolve", "bench.test=" + server,
		"--", "./client", clientVerb,
	}
	direct := &route{name: "direct", argv: []string{"./client", clientVerb, "plain", server}}
	inSrt := "./client " + clientVerb + " proxy " + server
	srt := &route{name: "srt, CONNECT", argv: []string{"srt", "-s", "srt.json", "-c", inSrt}}
	ours := []*route{
		{name: "cordon, transparent", argv: append(slices.Clip(inCordon), "plain", "bench.test:9000")},
		{name: "cordon, CONNECT", argv: append(slices.Clip(inCordon), "proxy", "bench.test:9000")},
	}
	looking := &route{
		name: "cordon, with a look-up each time",
		argv: append(slices.Clip(inCordon), "by-name", "bench.test:9000"),
	}
	all := []*route{direct, ours[0], ours[1], looking, srt}
	for range max(b.rounds/40, 1) {
		for _, r := range all {
			if err := r.sample(dir); err != nil {
				return err
			}
		}
	}
	for _, r := range all {
		fmt.Printf("%s: %.3f ms a connection, %.0f MB/s in, %.0f MB/s out\n",
			r.name, median(r.connect), median(r.in), median(r.out))
	}
	for _, r := range ours {
		added := median(r.connect) - median(direct.connect)
		quicker := median(srt.connect) / median(r.connect)
		share, faster := r.over(direct), r.over(srt)
		b.check(r.name+", ms added", added, added < mostAddedMillis, "<", mostAddedMillis)
		b.check(r.name+", throughput / direct", share, share >= leastThroughput, ">=", leastThroughput)
		b.check(r.name+", srt's time / its", quicker, quicker > 1, ">", 1)
		b.check(r.name+", throughput / srt's", faster, faster > 1, ">", 1)
	}
	return nil
}

// over compares throughput, in the direction where r does worse.
func (r *route) over(other *route) float64 {
	return min(median(r.in)/median(other.in), median(r.out)/median(other.out))
}

func (r *route) sample(dir string) error {
	cmd := exec.Command(r.argv[0], r.argv[1:]...)
	cmd.Dir, cmd.Stderr = dir, os.Stderr
	output, err := cmd.Output()
	var connect, in, out float64
	if err == nil {
		_, err = fmt.Sscan(string(output), &connect, &in, &out)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", r.name, err)
	}
	r.connect, r.in, r.out = append(r.connect, connect), append(r.in, in), append(r.out, out)
	return nil
}

// serve sends or receives bulk data, as the client's first byte says, and then sends one byte.
func serve(conn net.Conn) {
	defer conn.Close()
	var order [2]byte
	if _, err := io.ReadFull(conn, order[:]); err == nil && move(conn, order[0] == 'i', order[0] == 'o') == nil {
		_, _ = conn.Write(order[:1])
		_, _ = conn.Read(order[:]) // srt can lose what is under way when a server closes first
	}
}

func move(conn net.Conn, sends, receives bool) (err error) {
	if !sends && !receives {
		return nil
	}
	chunk := make([]byte, chunkBytes)
	for moved := 0; moved < bulkBytes && err == nil; moved += chunkBytes {
		if sends {
			_, err = conn.Write(chunk)
		} else {
			_, err = io.ReadFull(conn, chunk)
		}
	}
	return err
}

// runClient prints the median time of a new connection with one exchange, and the throughput each way.
func runClient(way, address string) error {
	var failure error
	if way == "plain" { // as the direct client looks nothing up
		found, err := net.ResolveTCPAddr("tcp", address)
		address, failure = found.String(), err
	}
	timed := func(order byte) float64 {
		start := time.Now()
		conn, err := dial(way, address)
		if err == nil {
			defer conn.Close()
			_, _ = conn.Write([]byte{order, '\n'})
			if err = move(conn, order == 'o', order == 'i'); err == nil {
				_, err = io.ReadFull(conn, make([]byte, 1))
			}
		}
		failure = errors.Join(failure, err)
		return time.Since(start).Seconds()
	}
	// srt starts its command before its proxy listens.
	for range 100 {
		if conn, err := dial(way, address); err == nil && conn.Close() == nil {
			break
		}
		time.Sleep(20 * time.Millisecond)
	}
	var times []float64
	for len(times) < connections && failure == nil {
		times = append(times, timed('p')*1000)
	}
	fmt.Println(median(times), bulkBytes/1e6/timed('i'), bulkBytes/1e6/timed('o'))
	return failure
}

func dial(way, address string) (net.Conn, error) {
	if way != "proxy" {
		return net.Dial("tcp", address)
	}
	proxy, err := url.Parse(os.Getenv("HTTP_PROXY"))
	if err != nil {
		return nil, err
	}
	conn, err := net.Dial("tcp", "127.0.0.1:"+proxy.Port())
	if err != nil {
		return nil, err
	}
	password, _ := proxy.User.Password()
	login := base64.StdEncoding.EncodeToString([]byte(proxy.User.Username() + ":" + password))
	fmt.Fprintf(conn, "CONNECT %s HTTP/1.1\r\nHost: %[1]s\r\nProxy-Authorization: Basic %s\r\n\r\n", address, login)
	response, err := http.ReadResponse(bufio.NewReader(conn), &http.Request{Method: http.MethodHead})
	if err == nil && response.Body.Close() == nil && response.StatusCode != http.StatusOK {
		err = errors.New(response.Status)
	}
	return conn, err
}
