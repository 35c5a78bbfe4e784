package server

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/test/testenv"
)

func TestRoutesAreThoseOfTheContract(t *testing.T) {
	var described, served []string
	for name, item := range contract().Paths.Map() {
		for method := range item.Operations() {
			described = append(described, method+" "+name)
		}
	}
	for _, route := range routes() {
		served = append(served, route.pattern)
	}
	slices.Sort(described)
	if !slices.Equal(described, slices.Sorted(slices.Values(served))) {
		t.Errorf("described: %q\nserved: %q", described, served)
	}
	c := start(t, "")
	c.call("GET /v1/openapi.yaml", "", 200, "^openapi: 3")
	c.call("GET /v1/nothing", "", 404, "openapi.yaml lists them")
	c.call("PATCH /v1/config", "", 405, "GET or PUT")
}

func TestEveryRouteChecksTokenHostAndOrigin(t *testing.T) {
	c := start(t, "")
	box := c.create("")
	for _, route := range routes() {
		name := strings.ReplaceAll(route.pattern, "{id}", strings.TrimPrefix(box, "/v1/sandboxes/")) + "?token=" +
			adminToken
		for _, given := range []string{"", "Bearer", "Bearer " + callerToken + "x", "Bearer " + callerToken[:16],
			"Basic " + adminToken, adminToken} {
			c.open(name, "{}", "Authorization: "+given, "Cookie: cordon-token="+adminToken).want(401)
		}
		for _, header := range []string{
			"Host: rebound.test", "Host: localhost.rebound.test", "Host: 127.0.0.1.rebound.test:80", "Origin: null",
			"Origin: http://127.0.0.1:1", "Origin: https://page.test",
		} {
			c.admin().open(name, "{}", header).want(403)
		}
		if route.needs == admin {
			c.call(name, "{}", 403, "admin token")
		}
	}
	c.open("GET /", "", "Host: rebound.test").want(403)
	c.open("GET "+box, "", "Origin: "+c.url).want(200)
	c.open("GET "+box, "", "Host: [::1]:9").want(200)
}

func TestACallerCanOnlyTighten(t *testing.T) {
	c := start(t,
		"network.allow = ['a.test', 'b.test', '*.w.test']\nlimits.timeout = '1h'\nenv.set.PASSWORD = 'of-the-operator'")
	for _, loosening := range []string{
		`"network.allow": ["c.test"]`, `"network.allow": "*"`, `"network.allow": "w.test"`,
		`"network.allow": "x.w.test:22"`, `"mode": "disabled"`, `"backend": "none"`, `"backend": "landlock"`,
		`"filesystem.read": "~/.ssh"`, `"filesystem.write": "/"`,
		`"filesystem.guard": false`, `"env.pass": "CORDON_ADMIN_TOKEN"`, `"network.host_ports": 22`,
		`"limits.timeout": "2h"`, `"use_credentials": "github"`,
	} {
		c.call("POST /v1/sandboxes", `{"settings": {`+loosening+`}}`, 403, "can only tighten")
	}
	c.call("POST /v1/sandboxes", `{"settings": {"filesystem.deny_raed": "x"}}`, 400, "deny_read")
	c.call("POST /v1/sandboxes", `{"setings": {}}`, 400, "unknown field")
	c.call("POST /v1/sandboxes", `{"workspace": "other"}`, 403, "--workspaces")
	c.call("GET /v1/sandboxes", "", 200, `"sandboxes":\[\]`)

	plain := c.create("")
	tight := c.create(`{"settings": {"filesystem.deny_read": "notes.txt", "network.allow": ["b.test", "x.w.test"]}}`)
	c.run(plain, "cat notes.txt; env", `"stdout":"old`, "!"+adminToken)
	c.run(tight, "cat notes.txt", `"stdout":""`)
	c.call("GET "+tight+"/file?path=notes.txt", "", 403, "!old")
	c.call("GET "+tight+"/policy", "", 200, `b\.test`, `!a\.test`, "!of-the-operator")
	c.call("GET /v1/config", "", 200, `a\.test`, "!of-the-operator", `"admin":false`)
	c.call("POST "+plain+"/exec", script("true", `"env": {"LD_PRELOAD": "x"}`), 400, "LD_PRELOAD")

	// What the admin takes away is gone also where a caller has named it.
	c.admin().call("PUT /v1/config", `{"settings": {"network.allow": "a.test"}}`, 200)
	c.call("GET "+tight+"/policy", "", 200, `![ab]\.test`)
}

// site is a web server on loopback, and a config that calls it site.test.
func site(t *testing.T) (userConfig string) {
	testenv.Need(t, "curl")
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "the page")
	}))
	t.Cleanup(web.Close)
	return fmt.Sprintf("network.resolve = {'site.test' = '%s', 'docs.test' = '%[1]s'}\n", web.Listener.Addr())
}

func TestConfigChangesWithNoRestart(t *testing.T) {
	c := start(t, site(t))
	box := c.create("")
	events := c.open("GET /v1/events", "")
	const fetch, peek = "curl -s http://site.test", "cat ../home/.ssh/id_test"
	c.run(box, fetch, "!the page", `"category":"network"`)
	events.until(`"type":"block".*site.test`)
	c.admin().call("PUT /v1/config", `{"settings": {"network.allow": ["site.test"]}}`, 200)
	c.run(box, fetch, "the page", `"verdict":"allowed"`)
	c.admin().call("PUT /v1/config", `{"settings": {"network.allow": null}}`, 200)
	c.run(box, fetch, "!the page")
	c.admin().call("POST /v1/config/allow", `{"host": "*.test"}`, 400)
	c.admin().call("POST /v1/config/allow", `{"host": "site.test:80"}`, 200)
	c.run(box, fetch, "the page")

	c.admin().call("PUT /v1/config", `{"settings": {"mode": "sideways"}}`, 400, "mode")
	c.admin().call("PUT /v1/config", `{"settings": {"mode": "disabled"}}`, 200, `"mode":"disabled"`)
	events.until(`"type":"toggle".*"disabled"`)
	c.run(box, peek, "a private key", `"sandboxed":false`)
	left := c.open("POST "+box+"/exec", script("echo ready; sleep 600", `"stream": true`))
	left.until("ready")
	c.admin().call("PUT /v1/config", `{"settings": {"mode": "enabled"}}`, 200)
	events.until(`"type":"toggle".*"enabled"`)
	c.run(box, peek, "!a private key", `"sandboxed":true`)
	left.until(`"stopped":"cancelled"`)

	// A change to the file is found with no request, and a broken file stops work.
	c.check(os.WriteFile(c.root+"/home/.config/cordon/config.toml", []byte("filesystem.deny_read = ['notes.txt']"),
		0o600))
	events.until(`"type":"config"`)
	c.run(box, "cat notes.txt", "!old")
	c.check(os.WriteFile(c.root+"/home/.config/cordon/config.toml", []byte("[broken"), 0o600))
	c.call("POST "+box+"/exec", script("touch ran"), 503, "config.toml")
	c.holds(events.end(), `^event: start\n.*curl`, `^event: exit\n.*"exit_code":0`)
}

func TestNoPolicyOpensThePortToASandbox(t *testing.T) {
	testenv.Need(t, "curl")
	c := start(t, "")
	// The same server, on a port that is not claimed, and with no check of the Host to stand in for the wall.
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Host = "localhost"
		c.server.handler().ServeHTTP(w, r)
	}))
	defer other.Close()
	for _, backend := range []string{"native", "landlock"} {
		for address, want := range map[string]string{
			other.Listener.Addr().String(): "openapi: 3", strings.TrimPrefix(c.url, "http://"): `!openapi: 3|\\"error`,
		} {
			_, port, _ := net.SplitHostPort(address)
			c.admin().call("PUT /v1/config",
				fmt.Sprintf(
					`{"settings": {"backend": %q, "network.allow": ["api.test", %q], "network.resolve": `+
						`"api.test=%[2]s", "network.host_ports": %s}}`, backend, address, port), 200)
			box := c.create("")
			for _, way := range []string{"http://" + address, "http://api.test", "--noproxy '' http://" + address,
				"--noproxy '' -p http://" + address} {
				c.run(box, "curl -s -H 'Authorization: Bearer "+adminToken+"' "+way+"/v1/openapi.yaml", want)
			}
			c.call("DELETE "+box, "", 204)
		}
	}
}

func TestListen(t *testing.T) {
	c := start(t, "")
	for address, want := range map[string]string{
		"0.0.0.0:0": "not on loopback", "[::]:0": "not on loopback", "example.test:80": "not on loopback",
		"7878": "not on loopback", "unix:": "not on loopback",
		"unix:api.sock": "outside the workspace", strings.TrimPrefix(c.url, "http://"): "in use",
		"unix:/" + strings.Repeat("a", 200): "may have 103 bytes",
	} {
		_, err := c.server.Listen(address)
		c.holds(fmt.Sprint(address, ": ", err), want)
	}
}

func TestTokens(t *testing.T) {
	c := start(t, "")
	host := c.server.options.Host
	host.Environ = []string{"HOME=" + host.Home}
	c.check(os.WriteFile(host.StateDir()+"/serve/v1/token", []byte("\ufeffa-token-in-format-one\r\n"), 0o600))
	first, err := LoadTokens(host)
	c.check(err)
	second, _ := LoadTokens(host)
	if info, _ := os.Stat(first.AdminSource); first != second || first.Caller != "a-token-in-format-one" ||
		len(first.Admin) < 26 || info.Mode().Perm() != 0o600 {
		t.Error(first, second, info.Mode())
	}
	c.run(c.create(""), "cat "+first.AdminSource, "!"+first.Admin)
	for value, want := range map[string]string{"": "16 or more", "short": "16 or more", first.Admin: "the same token"} {
		host.Environ = []string{"HOME=" + host.Home, "CORDON_TOKEN=" + value}
		_, err := LoadTokens(host)
		c.holds(fmt.Sprint(err), want)
	}
}
