package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cordon/cordon"
	"github.com/cordon/cordon/internal/app/doctor"
	"github.com/cordon/cordon/internal/app/verify"
	"github.com/cordon/cordon/internal/app/wrap"
	"github.com/cordon/cordon/internal/core/host/supervisor"
	"github.com/cordon/cordon/internal/feature/runlog"
	"github.com/cordon/cordon/internal/feature/secret"
	"github.com/cordon/cordon/internal/feature/warm"
	"github.com/cordon/cordon/internal/test/compat"
)

type promises []string

func (p *promises) add(format string, args ...any) { *p = append(*p, fmt.Sprintf(format, args...)) }

func TestPromisedStatuses(t *testing.T) {
	p := newProject(t)
	var facts promises
	for _, line := range []string{
		`cordon run -- true`,
		`cordon run -c 'exit 7'`,
		`cordon run -c 'kill -TERM $$'`,
		`cordon run -c 'touch /usr/x; true'`,
		`cordon run --no-such-flag -- true`,
		`cordon no-such-verb`,
		`echo no_such_key = 1 > ../bad.toml; cordon run --config ../bad.toml -- true`,
		`cordon run --timeout 100ms -- sleep 60`,
		`cordon run --backend seatbelt -- true`,
		`cordon run --deny-command date -- date`,
		`cordon run -- /etc/passwd`,
		`cordon run -- no-such-program`,
		`cordon check -c date`,
		`cordon check --deny-command date -c date`,
		`cordon exec no-such-sandbox -- true`,
		`cordon down no-such-sandbox`,
		`cordon log no-such-run`,
		`cordon secret rm NO_SUCH_SECRET`,
		`cordon wasm no-such.wasm`,
		`cordon which no-such-program`,
		`cordon fetch --offline http://a.example.test/`,
		`echo plain | cordon scan`,
		madeUpToken + ` | cordon scan`,
		`echo > .envrc; cordon trust --check`,
	} {
		cmd := p.command("sh", "-c", line)
		err := cmd.Run()
		if cmd.ProcessState == nil {
			t.Fatal(err)
		}
		facts.add("%s: exits %d", line, cmd.ProcessState.ExitCode())
	}
	// These take long to bring about. TestMicroVMRefusals and TestVerifyWithNoSandbox hold the binary to them.
	facts.add("a build that fails: exits %d", supervisor.BuildFailed)
	facts.add("a verify that finds a failure: exits %d", statusUnverified)
	_, said, _ := p.run("run", "--deny-command", "date", "--", "date")
	before, _, _ := strings.Cut(said, "date")
	facts.add("a block line: %s", strings.TrimSpace(before))
	facts.add("a block line: %s", cordon.Block{Category: "CATEGORY", What: "WHAT", Hint: "HOW TO ALLOW IT"})
	compat.Check(t, "statuses", facts)
}

const madeUpToken = `(printf ghp_; printf aB3%.0s $(seq 12))`

func TestPromisedJSON(t *testing.T) {
	p := newProject(t)
	outputs := map[string]struct {
		shape  any
		script string // prints one
	}{
		"--report":             {cordon.Report{}, `cordon run --report ../report -- true; cat ../report`},
		"cordon policy --json": {cordon.Description{}, `cordon policy --json`},
		"cordon log --json":    {[]runlog.Summary{}, `cordon run -- true; cordon log --json`},
		"cordon log RUN --json": {
			runlog.Summary{}, `cordon run -- true; cordon log --json $(cordon log | awk 'NR == 2 { print $1 }')`,
		},
		"cordon ps --json":     {[]warm.Record{}, `cordon up a; cordon ps --json; cordon down a`},
		"cordon doctor --json": {[]doctor.Finding{}, `cordon doctor --json`},
		"cordon scan --json":   {cordon.Leak{}, madeUpToken + ` | cordon scan --json`},
		"cordon secret list --json": {
			[]secret.Entry{}, `echo made-up-value | cordon secret set A; cordon secret list --json`,
		},
		"cordon trust --json":   {cordon.Trust{}, `echo > .envrc; cordon trust --json`},
		"cordon review --json":  {cordon.Review{}, `cordon run -c "echo x > .mcp.json"; cordon review --json`},
		"cordon verify --json":  {verify.Report{}, ""}, // TestVerify reads it
		"the plugin's question": {wrap.PluginQuestion{}, ""},
		"the plugin's answer":   {wrap.PluginAnswer{}, ""},
	}
	for _, fact := range compat.Promised("commands") {
		verb, printsJSON := strings.CutSuffix(fact, " --json: takes nothing")
		if _, isListed := outputs[verb+" --json"]; printsJSON && !isListed {
			t.Errorf("add %s --json to this test", verb)
		}
	}
	p.env = []string{"DBUS_SESSION_BUS_ADDRESS=unix:path=" + p.root + "/no-bus"}
	var facts promises
	for _, name := range slices.Sorted(maps.Keys(outputs)) {
		shape := reflect.TypeOf(outputs[name].shape)
		facts.json(name+" ", shape)
		if outputs[name].script == "" {
			continue
		}
		printed, _ := p.command("sh", "-c", outputs[name].script).Output()
		value := reflect.New(shape)
		err := json.Unmarshal(printed, value.Interface())
		again, _ := json.Marshal(value.Interface())
		if err != nil || len(again) <= len("null") || !reflect.DeepEqual(parsed(printed), parsed(again)) {
			t.Errorf("%s is no %s (%v): %s", name, shape, err, printed)
		}
	}
	compat.Check(t, "json", facts)
}

func parsed(text []byte) (value any) {
	_ = json.Unmarshal(text, &value)
	return value
}

func (p *promises) json(at string, shape reflect.Type) {
	name, kind := strings.TrimSpace(at), shape.Kind()
	switch zero := reflect.Zero(shape); {
	case shape == reflect.TypeFor[time.Time]():
		p.add("%s: is a time", name)
	case shape == reflect.TypeFor[[]byte]():
		p.add("%s: is base64", name)
	case kind == reflect.Pointer:
		p.json(at, shape.Elem())
	case kind == reflect.Slice:
		p.json(at+"[]", shape.Elem())
	case kind == reflect.Map:
		p.json(at+".*", shape.Elem())
	case kind == reflect.Struct:
		for _, field := range reflect.VisibleFields(shape) {
			key, options, _ := strings.Cut(field.Tag.Get("json"), ",")
			if key == "" && !field.Anonymous {
				key = field.Name
			}
			if key == "" || key == "-" || !field.IsExported() {
				continue
			}
			rule := map[bool]string{false: "is always there", true: "may be left out"}[strings.Contains(options,
				"omit")]
			if field.Type.Kind() == reflect.Pointer {
				rule += ", or null"
			}
			if strings.Contains(options, "string") {
				rule += ", in quotes"
			}
			p.add("%s.%s: %s", at, key, rule)
			p.json(at+"."+key, field.Type)
		}
	case zero.CanInt() || zero.CanUint():
		p.add("%s: is an integer", name)
	default:
		p.add("%s: is a %s", name, kind)
	}
}

func TestPromisedTools(t *testing.T) {
	client := newProject(t).connect("cordon", "mcp", "serve")
	var facts promises
	for tool, err := range client.session.Tools(t.Context(), nil) {
		client.check(err)
		var schema struct {
			Properties map[string]struct{ Type any }
			Required   []string
		}
		client.check(json.Unmarshal([]byte(asJSON(tool.InputSchema)), &schema))
		facts.add("%s: requires %v", tool.Name, slices.Sorted(slices.Values(schema.Required)))
		for name, property := range schema.Properties {
			facts.add("%s %s: is %v", tool.Name, name, property.Type)
		}
	}
	compat.Check(t, "tools", facts)
}
