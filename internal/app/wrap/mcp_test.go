package wrap

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/test/testenv"
)

// In these forms, C stands for the command, and A for its arguments without brackets.
var (
	jsonForms = []string{
		`{"mcpServers":{"a":{"command":C,"args":[A]}}}`,
		"\ufeff{\r\n\t\"servers\": {\r\n\t\t\"a\": {\"args\": [ /* mine */ A\r\n], \"command\": C, " +
			"// why\r\n},\r\n},\r\n}\r\n",
		`{"projects":{"/p":{"mcpServers":{"a":{"type":"stdio","command":C,"args":[A],"env":{"B":"c"}}}}},` +
			`"mcpServers":{"far":{"url":"x"}}}`,
		`{"mcp":{"a":{"type":"local","command":[C, A]}}}`,
		`{"mcpServers":{"a":{"command":C}}}`,
	}
	tomlForms = []string{
		"[mcp_servers.a]\ncommand = C\nargs = [A]\n",
		"\ufeff[mcp_servers.\"a\"] # mine\r\nargs = [ # [why]\r\n  A\r\n]\r\ncommand=C\r\n" +
			"[mcp_servers.a.env]\r\nB = 'c'",
		"[mcp_servers]\na = {command = C, args = [A]}\nfar.url = 'x'",
		"mcp_servers.a.command = C # mine",
		"mcp_servers = {a.command = C}",
	}
)

func wordsIn(text string, isTOML bool) (words []string) {
	_, _, _ = spliceEntries(text, isTOML, func(_ string, e serverEntry) ([]splice, string) {
		for _, word := range e.words {
			words = append(words, word.text)
		}
		return nil, ""
	})
	return words
}

func wrapAll(text string, e serverEntry) ([]splice, string) {
	if len(e.words) == 0 {
		return nil, ""
	}
	return e.wrapped(text, "/bin/cordon", []string{"mcp", "wrap", "--"}), ""
}

func TestWrappingAClientsConfigIsReversible(t *testing.T) {
	testenv.Check(t, func(t *rapid.T) {
		form := rapid.SampledFrom(slices.Concat(jsonForms, tomlForms)).Draw(t, "form")
		isTOML := slices.Contains(tomlForms, form)
		words := rapid.SliceOfN(rapid.SampledFrom([]string{"npx", "--", "", `a"b\c`, "],[", "é\n", "# //"}), 1,
			1+3*strings.Count(form, "A")).Draw(t, "words")
		var quoted []string
		for _, word := range words {
			quoted = append(quoted, compactJSON(word))
		}
		before := strings.NewReplacer("C", quoted[0], "A", strings.Join(quoted[1:],
			rapid.SampledFrom([]string{",", " ,\n  "}).Draw(t, "comma"))).Replace(form)
		wrapped, _, err := spliceEntries(before, isTOML, wrapAll)
		if got := wordsIn(wrapped, isTOML); err != nil ||
			!slices.Equal(got, append([]string{"/bin/cordon", "mcp", "wrap", "--"}, words...)) {
			t.Fatalf("%s\nruns %q (%v)", wrapped, got, err)
		}
		if after, _, err := spliceEntries(wrapped, isTOML, unwrapped); err != nil || after != before {
			t.Fatalf("%s\ncame back as\n%s (%v)", before, after, err)
		}
	})
}

func FuzzClientConfig(f *testing.F) {
	for _, form := range slices.Concat(jsonForms, tomlForms) {
		f.Add(strings.NewReplacer("C", `"npx"`, "A", `"-y", "x"`).Replace(form), slices.Contains(tomlForms, form))
	}
	f.Fuzz(func(t *testing.T, before string, isTOML bool) {
		wrapped, _, err := spliceEntries(before, isTOML, wrapAll)
		if err != nil {
			return
		}
		after, _, err := spliceEntries(wrapped, isTOML, unwrapped)
		if got, want := wordsIn(after, isTOML), wordsIn(before, isTOML); err != nil ||
			fmt.Sprintf("%q", got) != fmt.Sprintf("%q", want) {
			t.Errorf("%q came back as %q (%v)", want, got, err)
		}
	})
}
