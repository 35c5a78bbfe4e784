package mcp

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"pgregory.net/rapid"

	"github.com/cordon/cordon"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/test/testenv"
)

const knownSecret = "the-real-value"

func TestFormatOne(t *testing.T) {
	const digestOfX = "2d711642b726b04401627ca9fbac32f5c8530fb1903cc4db02258717921a4881"
	state := testenv.Tree(t, map[string]string{
		"mcp/v1/a.json":       `{"t":{"approved":["` + digestOfX + `"],"text":"x","pending":"y"}}`,
		"mcp/v1/damaged.json": "null",
	})
	pins, _ := openPins(state, "a")
	changes, err := pins.Pending()
	if unapproved, _ := pins.judge(map[string]string{"t": "x"}, false, true); err != nil || len(unapproved) > 0 ||
		len(changes) != 1 || !strings.Contains(changes[0].Diff, "+y") {
		t.Fatal(changes, unapproved, err)
	}
	// What was shown is approved, and not what the server has said since.
	_, _ = pins.judge(map[string]string{"t": "z"}, false, true)
	err = pins.Approve(changes)
	if unapproved, _ := pins.judge(map[string]string{"t": "z"}, true, true); err != nil || !unapproved["t"] {
		t.Error(unapproved, err)
	}
	pins, _ = openPins(state, "damaged")
	if _, err := pins.judge(map[string]string{"t": "x"}, true, true); !strings.Contains(fmt.Sprint(err),
		"damaged or cannot be read") {
		t.Error(err)
	}
}

// relay returns a function that feeds lines to the proxy as a server's answer to a listing, and returns what the client
// is sent. The server has no approved tool.
func relay(t testing.TB) func(lines string) string {
	root := testenv.Tree(t, map[string]string{"ws/": "", "home/.local/state/cordon/mcp/v1/a.json": "{}"})
	c, err := config.Sources{MCP: "a"}.Load(config.Host{
		Dir: root + "/ws", Home: root + "/home", Environ: []string{"HOME=" + root + "/home", "API_KEY=" + knownSecret},
	})
	if err != nil {
		t.Fatal(err)
	}
	return func(lines string) string {
		var sent strings.Builder
		p, err := newProxy(c, config.Wrap[cordon.Policy](c), Streams{Out: &sent, Say: func(line string) {
			sent.WriteString(string(encode(line, "")))
		}})
		if err != nil {
			panic(err)
		}
		id, _ := jsonrpc.MakeID(1.0)
		p.expect(id, request{method: listTools})
		_ = eachMessage(strings.NewReader(lines), p.fromServer, p.log)
		return sent.String()
	}
}

func checkSent(t interface{ Fatal(...any) }, sent string) {
	for line := range strings.Lines(sent) {
		var value any
		var message struct{ Result struct{ Tools []any } }
		_ = json.Unmarshal([]byte(line), &message)
		err := json.Unmarshal([]byte(line), &value)
		if text := fmt.Sprint(value); err != nil || len(message.Result.Tools) > 0 ||
			strings.Contains(text, knownSecret) || strings.ContainsAny(text, "\u202e\U000e0068") {
			t.Fatal(line, err)
		}
	}
}

func TestAllThatAServerSaysIsCleaned(t *testing.T) {
	pass := relay(t)
	piece := rapid.SampledFrom([]string{"the-real", "-value", knownSecret, `\u0074he-real-value`, "\u200b", `\u202e`,
		"\U000e0068", `\udb40\udc68`, " ", "a"})
	testenv.Check(t, func(t *rapid.T) {
		text := `"x` + strings.Join(rapid.SliceOfN(piece, 0, 5).Draw(t, "text"), "") + `"`
		sent := pass(strings.ReplaceAll(rapid.SampledFrom([]string{
			`{"jsonrpc":"2.0","id":1,"result":{T:[{"a":T}],"tools":[{"name":T}]}}`,
			`{"jsonrpc":"2.0","id":1,"error":{"code":1,"message":T,"data":{T:T}}}`,
			`{"jsonrpc":"2.0","method":"notifications/message","params":{"data":T}}`,
			`{"jsonrpc":"2.0","id":T,"method":T}` + "\nT", "T",
		}).Draw(t, "message"), "T", text))
		checkSent(t, sent)
		if sent == "" {
			t.Fatal("nothing came through")
		}
	})
}

func FuzzServer(f *testing.F) {
	f.Add(`{"jsonrpc":"2.0","id":1,"result":{"tools":[{"name":"the-real-value"}],"TOOLS":[1]}}`)
	f.Add("{\"jsonrpc\":\"2.0\",\"method\":\"a\",\"params\":[\"\u202e\"]}\nlog")
	pass := relay(f)
	f.Fuzz(func(t *testing.T, lines string) { checkSent(t, pass(lines)) })
}
