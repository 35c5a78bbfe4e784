package e2e

import (
	"compress/gzip"
	"crypto/ecdsa"
	"crypto/elliptic"
	cryptorand "crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/net/websocket"
)

func mockSite(work string) http.Handler {
	var count atomic.Int64
	goOn := make(chan struct{}, 2)
	site := http.NewServeMux()
	site.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		count.Add(1)
		fmt.Fprintln(w, "hello from", r.Host)
	})
	site.HandleFunc("/hits", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, count.Swap(0)) })
	site.HandleFunc("/redirect", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Location", r.FormValue("to"))
		w.WriteHeader(http.StatusFound)
	})
	site.HandleFunc("/bomb", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		packer := gzip.NewWriter(w)
		defer packer.Close()
		_, _ = packer.Write(make([]byte, 64<<10))
	})
	// These two take only the password in $WORK/real.
	guarded := func(next http.Handler) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			wanted, _ := os.ReadFile(work + "/real")
			_, password, _ := r.BasicAuth()
			if !slices.Contains([]string{password, r.Header.Get("X-Api-Key"),
				strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")}, strings.TrimSpace(string(wanted))) {
				w.Header().Set("WWW-Authenticate", "Basic")
				w.WriteHeader(http.StatusUnauthorized)
				return
			}
			count.Add(1)
			next.ServeHTTP(w, r)
		}
	}
	site.Handle("/{version}/me", guarded(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, "welcome to", r.Host+r.URL.Path, r.Header.Get("Authorization")+r.Header.Get("X-Api-Key"))
	})))
	git, _ := exec.LookPath("git")
	site.Handle("/team/app.git/", guarded(&cgi.Handler{
		Path: git, Args: []string{"http-backend"}, Dir: work, Env: []string{
			"GIT_PROJECT_ROOT=" + work, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=me",
		},
	}))
	site.HandleFunc("/go-on", func(http.ResponseWriter, *http.Request) { goOn <- struct{}{} })
	site.HandleFunc("/stream", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, "first")
		_ = http.NewResponseController(w).Flush()
		select {
		case <-goOn:
			fmt.Fprint(w, "second")
		case <-r.Context().Done():
		}
	})
	site.Handle("/echo", websocket.Server{Handler: func(conn *websocket.Conn) { _, _ = io.Copy(conn, conn) }})
	return site
}

// serve [DIR] starts a web server on loopback, at $SERVER, and the same with TLS
// at $TLS_SERVER. Its certificate is in $WORK/server.pem, and the key in server.key.
func serve(ts *testscript.TestScript, _ bool, args []string) {
	handler := mockSite(ts.Getenv("WORK"))
	if len(args) > 0 {
		handler = http.FileServer(http.Dir(ts.MkAbs(args[0])))
	}
	plain, secure := httptest.NewUnstartedServer(handler), httptest.NewUnstartedServer(handler)
	plain.Config.Protocols, secure.EnableHTTP2, secure.Config.ErrorLog = new(http.Protocols), true,
		log.New(io.Discard, "", 0)
	plain.Config.Protocols.SetHTTP1(true)
	plain.Config.Protocols.SetUnencryptedHTTP2(true)
	certificate, err := newCertificate(ts.Getenv("WORK"))
	ts.Check(err)
	secure.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	plain.Start()
	secure.StartTLS()
	for name, server := range map[string]*httptest.Server{"SERVER": plain, "TLS_SERVER": secure} {
		ts.Defer(server.Close)
		_, port, _ := net.SplitHostPort(server.Listener.Addr().String())
		ts.Setenv(name, server.Listener.Addr().String())
		ts.Setenv(name+"_PORT", port)
	}
}

// newCertificate leaves server.pem and server.key in dir.
func newCertificate(dir string) (tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), cryptorand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "test"}, NotBefore: time.Now().Add(-time.Hour),
		NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true,
		DNSNames: []string{"example.com", "db.test", "api.anthropic.com", "api.openai.com", "openrouter.ai",
			"github.com",
			"mirror.test", "pypi.org", "files.pythonhosted.org", "index.crates.io", "static.crates.io", "rubygems.org",
			"index.rubygems.org", "registry.yarnpkg.com", "plugins.gradle.org", "services.gradle.org",
		},
	}
	certificate, err := x509.CreateCertificate(cryptorand.Reader, template, template, &key.PublicKey, key)
	private, keyErr := x509.MarshalPKCS8PrivateKey(key)
	for name, block := range map[string]*pem.Block{
		"server.pem": {Type: "CERTIFICATE", Bytes: certificate}, "server.key": {Type: "PRIVATE KEY", Bytes: private},
	} {
		err = errors.Join(err, os.WriteFile(dir+"/"+name, pem.EncodeToMemory(block), 0o600))
	}
	return tls.Certificate{Certificate: [][]byte{certificate}, PrivateKey: key}, errors.Join(err, keyErr)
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

// listen ADDRESS opens a Unix socket, which says "host" to each client.
func listen(ts *testscript.TestScript, _ bool, args []string) {
	listener, err := net.Listen("unix", args[0])
	ts.Check(err)
	ts.Defer(func() { _ = listener.Close() })
	go greet(listener, "host")
}

func greet(listener net.Listener, greeting string) {
	for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
		_, _ = io.WriteString(conn, greeting)
		_ = conn.Close()
	}
}

// port NAME... sets each variable to a free port, below those that the kernel hands out.
func freePorts(ts *testscript.TestScript, _ bool, names []string) {
	for len(names) > 0 {
		port := strconv.Itoa(10_000 + rand.IntN(20_000))
		if listener, err := net.Listen("tcp", "127.0.0.1:"+port); err == nil {
			defer listener.Close()
			ts.Setenv(names[0], port)
			names = names[1:]
		}
	}
}
