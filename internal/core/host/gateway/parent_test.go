package gateway

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
)

// RealParentProxy is set by parent_link_test.go, as the package's own tests cannot import a feature that imports it.
var RealParentProxy func(*Gateway) ParentProxy

// companyProxy dials nothing. Like Squid, it wants a password and makes no tunnel to port 80.
func companyProxy(t *testing.T) string {
	return serveEach(t, func(conn *net.TCPConn) {
		request, err := http.ReadRequest(bufio.NewReader(conn))
		if err != nil {
			return
		}
		request.Header.Set("Authorization", request.Header.Get("Proxy-Authorization"))
		status := "200 OK"
		if user, password, _ := request.BasicAuth(); user != "me" || password != "p@ss" {
			status = "407 Who"
		} else if request.Method == http.MethodConnect && strings.HasSuffix(request.Host, ":80") {
			status = "403 No"
		}
		fmt.Fprintf(conn, "HTTP/1.1 %s\r\nConnection: close\r\n\r\nproxied %s", status, request.RequestURI)
	}).String()
}

func TestACompanysProxy(t *testing.T) {
	proxy := companyProxy(t)
	socks := serveEach(t, func(conn *net.TCPConn) {
		host, _, _ := readSOCKS(conn, conn)
		_, _ = io.WriteString(conn, string(socksReply(replySucceeded))+"by socks "+host)
	})
	good := "http://me:p%40ss@" + proxy
	for _, c := range []struct{ proxy, answer, request, reply, block string }{
		{good, "", connectRequest("a.test:443"), "proxied a.test:443", ""},
		{"me:p%40ss@" + proxy, "", socksRequest("a.test", 443), "proxied a.test:443", ""},
		{good, "", "GET http://a.test/x?y HTTP/1.1\r\n\r\n", "proxied http://a.test/x?y", ""},
		{"socks5h://" + socks.String(), "", connectRequest("a.test:443"), "by socks a.test", ""},
		{"http://me:wrong@" + proxy, "", connectRequest("a.test:443"), "502", "valid user:password@"},
		{"http://me:p/ss@" + proxy, "", connectRequest("a.test:443"), "502", "not a proxy's URL"},
		{good, "", connectRequest("denied.test:443"), "403", "denied"},
		{good, "1.1.1.1 10.0.0.1", connectRequest("a.test:443"), "403", "not public"},
		{good, "", connectRequest("wiki.internal:443"), "403", "only the proxy can resolve it"},
		{good, "", connectRequest("named.internal:443"), "proxied named.internal:443", ""},
	} {
		r := newRig(t, c.answer, "allow=*", "allow=named.internal", "deny=denied.test")
		r.env["HTTPS_PROXY"] = c.proxy
		r.parent = RealParentProxy(r.Gateway)
		reply, block := r.exchange(c.request), r.take(&r.blocks)
		if all := reply + block; !strings.Contains(reply, c.reply) || !strings.Contains(block, c.block) ||
			strings.Contains(all, "me:") || strings.Contains(all, "wrong") {
			t.Errorf("%+v: got %q, and the block %q", c, reply, block)
		}
	}
}
