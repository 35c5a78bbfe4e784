package main

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// The targets.
const (
	mostPerRequestMillis = 1
	leastMBPerSecond     = 200
)

const (
	requestVerb = "request-client"
	requests    = 2000
	sampleBytes = 8 << 20
)

func (b *bench) credential() error {
	key := rand.Text() + rand.Text()
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Api-Key") != key {
			w.WriteHeader(http.StatusUnauthorized)
		}
		_, _ = w.Write(bytes.Repeat([]byte("some text "), 100))
	}))
	defer server.Close()
	dir := b.scratch + "/credential"
	self, err := os.Executable()
	root := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	const settings = `credentials.api = { env = "API_KEY", hosts = ["example.com"], ` +
		`base_url_env = "API_BASE", always = true }`
	err = errors.Join(err, os.Mkdir(dir, 0o700), command(dir, "cp", self, "client"),
		os.WriteFile(dir+"/root.pem", root, 0o600), os.WriteFile(dir+"/api.toml", []byte(settings), 0o600))
	if err != nil {
		return err
	}
	address := server.Listener.Addr().String()
	inCordon := b.cordon + " run --config api.toml --ca-file root.pem --resolve example.com=" + address
	ways := []struct{ name, script string }{
		{"direct", "SSL_CERT_FILE=root.pem ./client " + requestVerb + " " + server.URL},
		{"by TLS", inCordon + " -- ./client " + requestVerb + " https://example.com/"},
		{"by the base URL", inCordon + " -c './client " + requestVerb + " $API_BASE'"},
	}
	times := make([][]float64, len(ways))
	for range max(b.rounds/60, 1) {
		for i, way := range ways {
			cmd := exec.Command("sh", "-c", way.script)
			cmd.Dir, cmd.Env, cmd.Stderr = dir, append(os.Environ(), "API_KEY="+key), os.Stderr
			output, err := cmd.Output()
			millis, _ := strconv.ParseFloat(strings.TrimSpace(string(output)), 64)
			if err != nil {
				return fmt.Errorf("%s: %w", way.name, err)
			}
			times[i] = append(times[i], millis)
		}
	}
	fmt.Printf("a direct request: %.3f ms\n", median(times[0]))
	for i, way := range ways[1:] {
		added := median(times[i+1]) - median(times[0])
		b.check("ms added to a request "+way.name, added, added < mostPerRequestMillis, "<", mostPerRequestMillis)
	}
	return nil
}

// runRequests prints the median time of a request on one connection.
func runRequests(address string) error {
	var times []float64
	for range requests {
		request, _ := http.NewRequest(http.MethodGet, address, nil)
		request.Header.Set("X-Api-Key", os.Getenv("API_KEY"))
		start := time.Now()
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		_, err = io.Copy(io.Discard, response.Body)
		_ = response.Body.Close()
		if err != nil || response.StatusCode != http.StatusOK {
			return errors.Join(err, errors.New(response.Status))
		}
		times = append(times, time.Since(start).Seconds()*1000)
	}
	fmt.Println(median(times))
	return nil
}

// sourceText is part of Go's own source.
func sourceText() (text []byte, err error) {
	root, err := exec.Command("go", "env", "GOROOT").Output()
	names, _ := filepath.Glob(strings.TrimSpace(string(root)) + "/src/[d-s]*/*/*.go")
	for _, name := range names {
		if len(text) < sampleBytes && !strings.HasSuffix(name, "_test.go") {
			data, _ := os.ReadFile(name)
			text = append(text, data...)
		}
	}
	return text, err
}

func (b *bench) leaks() error {
	source, err := sourceText()
	if err != nil {
		return err
	}
	noise := make([]byte, sampleBytes)
	_, _ = rand.Read(noise)
	for _, input := range []struct {
		name string
		data []byte
	}{
		{"source", source}, {"random bytes", noise}, {"those in base64", base64.StdEncoding.AppendEncode(nil, noise)},
		{"those in hex", hex.AppendEncode(nil, noise)},
		{"source in base64", base64.StdEncoding.AppendEncode(nil, source)},
	} {
		for _, verb := range []string{"scrub", "scan"} {
			var speeds, peaks []float64
			for range 3 {
				speed, peak, err := b.filter(verb, input.data, 512<<20)
				if err != nil {
					return fmt.Errorf("%s of %s: %w", verb, input.name, err)
				}
				speeds = append(speeds, speed)
				peaks = append(peaks, peak)
			}
			speed := median(speeds)
			b.check(verb+" of "+input.name+", MB/s", speed, speed >= leastMBPerSecond, ">=", leastMBPerSecond)
			b.atMost("  its resident MiB", median(peaks), mostResidentMiB)
		}
	}
	return nil
}

// filter pipes copies of data through a verb that knows 20 secrets.
func (b *bench) filter(verb string, data []byte, size int) (speed, peakMiB float64, err error) {
	cmd := exec.Command(b.cordon, verb)
	cmd.Dir, cmd.Stderr = b.scratch, os.Stderr
	for i := range 20 {
		cmd.Env = append(cmd.Env, fmt.Sprintf("TOKEN_%d=sk-%s", i, rand.Text()+rand.Text()))
	}
	input, err := cmd.StdinPipe()
	start, sent := time.Now(), 0
	if err = errors.Join(err, cmd.Start()); err != nil {
		return 0, 0, err
	}
	for ; sent < size && err == nil; sent += len(data) {
		_, err = input.Write(data)
	}
	peakMiB, peakErr := peakResidentMiB(strconv.Itoa(cmd.Process.Pid))
	err = errors.Join(err, peakErr, input.Close(), cmd.Wait())
	return float64(sent) / 1e6 / time.Since(start).Seconds(), peakMiB, err
}
