package server

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	"github.com/cordon/cordon/internal/test/testenv"
)

var screenshots = flag.String("screenshots", "", "save the dashboard's in this folder")

// page is a tab of Chromium, which can find no name and reaches only loopback.
type page struct {
	client
	tab context.Context

	mu      sync.Mutex
	trouble []string // uncaught errors, and requests to anything but the server
}

func (c client) browse() *page {
	testenv.Need(c, "chromium")
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	browser, quit := chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath("chromium"), chromedp.NoSandbox, chromedp.WindowSize(1360, 900),
		chromedp.WSURLReadTimeout(time.Minute), chromedp.Flag("host-resolver-rules",
			"MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("no-proxy-server", true))...)
	p := &page{client: c}
	p.tab, _ = chromedp.NewContext(browser, chromedp.WithListener(func(e any) {
		p.mu.Lock()
		defer p.mu.Unlock()
		if thrown, ok := e.(*runtime.EventExceptionThrown); ok {
			p.trouble = append(p.trouble, thrown.ExceptionDetails.Exception.Description)
		} else if sent, ok := e.(*network.EventRequestWillBeSent); ok && !strings.HasPrefix(sent.Request.URL,
			c.url+"/") {
			p.trouble = append(p.trouble, sent.Request.URL)
		}
	}))
	c.Cleanup(func() {
		_ = chromedp.Cancel(p.tab)
		quit()
		cancel()
		if p.trouble != nil {
			c.Error(p.trouble)
		}
	})
	return p
}

func (p *page) do(actions ...chromedp.Action[chromedp.Void]) {
	p.Helper()
	p.check(chromedp.Do(p.tab, actions...))
}

func (p *page) value(expression string) string {
	p.Helper()
	text, err := chromedp.Run(p.tab, chromedp.Evaluate[string]("String("+expression+")"))
	p.check(err)
	return text
}

// shows waits for an element that is on the screen and has the text.
func (p *page) shows(selector, text string) (found string) {
	p.Helper()
	arguments, _ := json.Marshal([]string{selector, text})
	found = fmt.Sprintf(
		"((s, t) => [...document.querySelectorAll(s)].find((e) => e.checkVisibility() && "+
			"e.textContent.includes(t)))(...%s)", arguments)
	p.await(selector+" to show "+text, func() bool { return p.value("!!"+found) == "true" })
	return found
}

func (p *page) press(selector, text string) {
	p.Helper()
	p.await(text+" to be pressed", func() bool {
		return p.value("((e) => (e?.click(), !!e))("+p.shows(selector, text)+")") == "true"
	})
}

// inBothSchemes takes the screenshots, and checks that each scheme has colours of its own.
func (p *page) inBothSchemes(name string) {
	colours := map[string]bool{}
	for _, scheme := range []string{"light", "dark"} {
		_, err := chromedp.Call(p.tab, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
		})
		p.check(err)
		colours[p.value("getComputedStyle(document.body).color")] = true
		if *screenshots != "" {
			image, err := chromedp.Run(p.tab, chromedp.CaptureScreenshot())
			p.check(err)
			p.check(os.WriteFile(*screenshots+"/"+name+"-"+scheme+".png", image, 0o644))
		}
	}
	if len(colours) != 2 || p.value("document.documentElement.scrollWidth <= innerWidth") != "true" {
		p.Errorf("%s has the colours %v, or is wider than the window", name, colours)
	}
}

func TestDashboard(t *testing.T) {
	testenv.Slow(t)
	c := start(t, site(t)+"network.allow = ['docs.test']")
	p := c.browse()
	box := c.create("")
	p.do(chromedp.EmulateViewport(1360, 760), chromedp.Navigate(c.url))
	p.shows("#login", "Enter a token")
	p.inBothSchemes("login")
	p.do(chromedp.SendKeys(chromedp.CSS("#token"), "not-the-token\r"))
	p.shows("#login-error", "does not know")
	p.do(chromedp.SendKeys(chromedp.CSS("#token"), callerToken+"\r"))
	p.shows("#status", "Caller's view")
	p.shows("#runs", "Nothing has run yet")

	c.call("PUT "+box+"/file?path=src/retry.js",
		"export function retry(task) {\n  const attempts = 3;\n  return run(task, attempts);\n}\n", 204)
	c.call("PUT "+box+"/file?path=upgrade.sh&executable=true",
		"#!/bin/sh\nsed -i 's/= 3/= 5/; s/attempts)/attempts, { backoff: true })/' src/retry.js; "+
			"echo new > notes.txt; curl -s site.test; touch .git/hooks/pre-push; true", 204)
	c.run(box, "curl -sO docs.test/guide.html")
	c.run(box, "grep -rn TODO src")
	c.run(box, "curl -s docs.test/api")
	c.call("POST "+box+"/exec", script("./upgrade.sh", `"undoable": true`), 200)
	p.shows("#timeline", "site.test")
	p.holds(p.value("document.querySelectorAll('.allow').length"), "^0$")

	p.do(chromedp.Navigate(c.url + "/#token=" + adminToken))
	live := c.open("POST "+box+"/exec", script("tail -f notes.txt", `"stream": true`))
	p.shows("#runs li:has(.live)", "tail -f")
	p.holds(p.value("location.href"), "!token")
	p.press("#runs button", "./upgrade.sh")
	p.shows("#run .added", "attempts = 5")
	p.shows("#timeline .allowed", "docs.test:80")
	p.inBothSchemes("dashboard")
	live.end()

	p.press("#run .allow", "Allow this host")
	p.shows("#run", "now allowed")
	c.run(box, "curl -s site.test", "the page")
	p.press("#run button", "Undo this run")
	p.holds(c.onDisk("ws/notes.txt"), "new")
	p.press("#run button", "Take them back")
	p.shows("#run", "has been undone")
	p.holds(c.onDisk("ws/notes.txt"), "old")

	p.press("#show-policy", "Policy")
	p.shows("#policy tr", "site.test")
	p.inBothSchemes("policy")
	c.admin().call("PUT /v1/config", `{"settings": {"mode": "disabled"}}`, 200)
	p.shows("#status", "Sandbox off")
	c.admin().call("PUT /v1/config", `{"settings": {"mode": null}}`, 200)
	p.press("#show-activity", "Activity")
	p.keepsTextAsText(box)
	p.do(chromedp.EmulateViewport(400, 900))
	p.inBothSchemes("narrow")
}

func (p *page) keepsTextAsText(box string) {
	const markup = "<img src=x onerror=window.ran=1>"
	p.call("POST "+box+"/exec", script("echo '"+markup+"\u202e' | tee '"+markup+"' '.git/hooks/"+markup+"'",
		`"undoable": true`), 200)
	p.press("#runs button", markup)
	for _, part := range []string{"#run .command", "#run .blocks", "#run .file", "#timeline"} {
		p.shows(part, markup)
	}
	p.shows("#run .added", markup+`\u202e`)
	p.holds(p.value("[document.images.length, window.ran]"), "^1,$")
	// If the page's own code had a flaw, the content security policy would still hold.
	p.holds(p.value("(() => { try { document.body.innerHTML = '<b>' } catch (e) { return e } })()"), "TrustedHTML")
}
