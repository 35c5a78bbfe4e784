package main

import (
	"compress/gzip"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"sync/atomic"

	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/net/websocket"
)

func mockSite() http.Handler {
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
// at $TLS_SERVER. Its certificate, for example.com, is in $WORK/server.pem.
func serve(ts *testscript.TestScript, _ bool, args []string) {
	handler := mockSite()
	if len(args) > 0 {
		handler = http.FileServer(http.Dir(ts.MkAbs(args[0])))
	}
	plain, secure := httptest.NewUnstartedServer(handler), httptest.NewUnstartedServer(handler)
	plain.Config.Protocols, secure.EnableHTTP2, secure.Config.ErrorLog = new(http.Protocols), true, log.New(io.Discard, "", 0)
	plain.Config.Protocols.SetHTTP1(true)
	plain.Config.Protocols.SetUnencryptedHTTP2(true)
	plain.Start()
	secure.StartTLS()
	for name, server := range map[string]*httptest.Server{"SERVER": plain, "TLS_SERVER": secure} {
		ts.Defer(server.Close)
		_, port, _ := net.SplitHostPort(server.Listener.Addr().String())
		ts.Setenv(name, server.Listener.Addr().String())
		ts.Setenv(name+"_PORT", port)
	}
	ts.Check(os.WriteFile(ts.Getenv("WORK")+"/server.pem", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw}), 0o644))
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
