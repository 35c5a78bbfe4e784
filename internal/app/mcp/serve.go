package mcp

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/cordon/cordon"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/policy"
)

const (
	// maxResult bounds the text that one call gives the model.
	maxResult = 256 << 10
	// maxSource bounds a file or a page. All of it is cleaned before a part is cut out, as an offset could otherwise
	// split a secret.
	maxSource = 16 << 20

	defaultTimeout = 2 * time.Minute
)

// toolbox serves the four tools.
type toolbox struct {
	policy    *cordon.Policy
	files     *cordon.Files
	transport *cordon.Transport
	sandbox   *cordon.Sandbox
}

// Serve offers a warm sandbox's tools until the input or ctx ends.
func Serve(ctx context.Context, loaded *cordon.Policy, version string, streams Streams) (err error) {
	c := config.Unwrap(loaded)
	transport := &cordon.Transport{Policy: loaded, MaxBytes: maxSource}
	t := &toolbox{policy: loaded, files: loaded.Files(), transport: transport}
	for _, entry := range c.Policy.Entries(policy.Tools) {
		if !slices.Contains([]string{"run", "read", "write", "fetch"}, entry.Text) {
			return fmt.Errorf("%s: there is no tool %q; use run, read, write or fetch", entry.Origin, entry.Text)
		}
	}
	if t.sandbox, err = cordon.NewSandbox(loaded); err != nil {
		return err
	}
	defer t.sandbox.Close()
	for _, warning := range t.sandbox.Warnings() {
		streams.Say("cordon: warning: " + warning)
	}
	server := sdk.NewServer(&sdk.Implementation{Name: "cordon", Version: version}, &sdk.ServerOptions{
		Instructions: "These tools work in a sandbox around " + c.Workspace + ". A line that starts with " +
			`"cordon: blocked" says what its policy refused, and what the user could change.`,
	})
	offer(server, t, t.run, toolInfo{name: "run", description: "Run a shell command in the sandbox. " +
		"Calls share /tmp and background servers, but not variables or a directory."})
	offer(server, t, t.read, toolInfo{
		name: "read", description: "Read a text file, or list a folder.", isReadOnly: true,
	})
	offer(server, t, t.write, toolInfo{name: "write", description: "Make or replace a file, and the folders above it."})
	offer(server, t, t.fetch, toolInfo{
		name: "fetch", description: "Get a URL from an allowed host, as text.", isReadOnly: true,
	})
	err = server.Run(ctx, &sdk.IOTransport{
		Reader: io.NopCloser(streams.In), Writer: unclosed{streams.Out}, MaxLineLength: maxMessage,
	})
	if ctx.Err() != nil || errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

type unclosed struct{ io.Writer }

func (unclosed) Close() error { return nil }

// paged is a tool's input that says which part of a long text is wanted.
type paged interface{ start() int }

// toolInfo is what a client is told of a tool.
type toolInfo struct {
	name, description string
	isReadOnly        bool
}

// offer adds a tool, unless the policy withholds it. All that the tool returns is cleaned. Its error follows its text,
// and marks the result as failed.
func offer[In any](server *sdk.Server, t *toolbox, act func(context.Context, In) (string, error), info toolInfo) {
	if config.Unwrap(t.policy).Policy.WithholdsTool(info.name) != "" {
		return
	}
	tool := &sdk.Tool{
		Name: info.name, Description: info.description,
		Annotations: &sdk.ToolAnnotations{ReadOnlyHint: info.isReadOnly},
	}
	handle := func(ctx context.Context, _ *sdk.CallToolRequest, in In) (*sdk.CallToolResult, any, error) {
		scrubber, err := t.policy.Scrubber(nil) // the store may have gained a secret
		if err != nil {
			return nil, nil, err
		}
		clean := cleaner{scrubber}
		text, err := act(ctx, in)
		if text = clean.text(text); text != "" {
			if page, ok := any(in).(paged); ok {
				text = cutPage(text, page.start())
			} else if len(text) > maxResult {
				text = text[:maxResult/2] + "\n[cordon: the middle is left out]\n" + text[len(text)-maxResult/2:]
				text = strings.ToValidUTF8(text, "")
			}
		}
		if blocked, ok := errors.AsType[*cordon.BlockedError](err); ok {
			err = blocked
		}
		if err != nil {
			text = strings.TrimLeft(strings.TrimSuffix(text, "\n")+"\n"+clean.text(err.Error()), "\n")
		}
		return &sdk.CallToolResult{IsError: err != nil, Content: []sdk.Content{&sdk.TextContent{Text: text}}}, nil, nil
	}
	sdk.AddTool(server, tool, handle)
}

func cutPage(text string, start int) string {
	start = min(max(start, 0), len(text))
	if text = text[start:]; len(text) <= maxResult {
		return strings.ToValidUTF8(text, "")
	}
	page := strings.ToValidUTF8(text[:maxResult], "")
	return fmt.Sprintf("%s\n[cordon: there is more; go on at offset %d]", page, start+len(page))
}

type runInput struct {
	Command string  `json:"command" jsonschema:"a script for bash"`
	Dir     string  `json:"dir,omitempty" jsonschema:"where it starts; the workspace by default"`
	Stdin   string  `json:"stdin,omitempty" jsonschema:"its standard input"`
	Timeout float64 `json:"timeout_seconds,omitempty" jsonschema:"120 by default"`
}

// boundedOutput ends a command that has written more than can be cleaned.
type boundedOutput struct {
	text bytes.Buffer
	over func()
}

func (b *boundedOutput) Write(data []byte) (int, error) {
	if b.text.Len() > maxSource {
		b.over()
		return len(data), nil
	}
	return b.text.Write(data)
}

func (t *toolbox) run(ctx context.Context, in runInput) (string, error) {
	const day = 24 * 60 * 60
	if in.Timeout < 0 || in.Timeout > day {
		return "", fmt.Errorf("timeout_seconds must be from 0 to %d", day)
	}
	limit := cmp.Or(time.Duration(in.Timeout*float64(time.Second)), defaultTimeout)
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	timeout := limitError("timeout reached "+limit.String(), "raise timeout_seconds")
	ctx, release := context.WithTimeoutCause(ctx, limit, timeout)
	defer release()
	overflow := func() { cancel(limitError("the output is over 16 MiB", "send it to a file")) }
	output := &boundedOutput{over: sync.OnceFunc(overflow)}
	cmd := t.sandbox.Shell(ctx, in.Command)
	cmd.Dir = in.Dir
	cmd.Stdin = strings.NewReader(in.Stdin)
	cmd.Stdout = output
	cmd.Stderr = output
	err := cmd.Run()
	text := output.text.String()
	if err != nil && ctx.Err() != nil {
		// The last word is dropped. It may be the first part of a secret, which the scrubber would not recognise.
		text = text[:strings.LastIndexAny(text, " \n")+1]
		err = context.Cause(ctx)
	} else if errors.Is(err, cordon.ErrRefused) {
		return "", err
	}
	var notes []string
	for _, block := range cmd.Report.Blocked {
		notes = append(notes, block.String()+"\n")
	}
	for _, warning := range cmd.Report.Warnings {
		notes = append(notes, "cordon: warning: "+warning+"\n")
	}
	if len(notes) > 0 && text != "" && !strings.HasSuffix(text, "\n") {
		text += "\n"
	}
	return text + strings.Join(notes, ""), err
}

func limitError(what, hint string) error {
	return &cordon.BlockedError{Block: cordon.Block{Category: "limit", What: what, Hint: hint}}
}

type readInput struct {
	Path   string `json:"path" jsonschema:"absolute, or from the workspace"`
	Offset int    `json:"offset,omitempty" jsonschema:"where to go on in a long file"`
}

func (in readInput) start() int { return in.Offset }

func (t *toolbox) read(_ context.Context, in readInput) (string, error) {
	file, err := t.files.Open(in.Path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	if entries, err := file.Readdir(0); err == nil {
		names := make([]string, len(entries))
		for i, entry := range entries {
			names[i] = (cordon.Sanitizer{}).Name(entry.Name())
			if entry.IsDir() {
				names[i] += "/"
			}
		}
		slices.Sort(names)
		return strings.Join(names, "\n"), nil
	}
	return readText(file)
}

func readText(source io.Reader) (string, error) {
	data, err := io.ReadAll(io.LimitReader(source, maxSource+1))
	switch {
	case len(data) > maxSource || errors.Is(err, cordon.ErrTooLarge):
		return "", limitError("the text is over 16 MiB", "take a part of it with the run tool")
	case err != nil:
		return "", err
	case bytes.IndexByte(data, 0) >= 0:
		return "", errors.New("it is not UTF-8 text; look at it with the run tool")
	}
	return string(data), nil
}

type writeInput struct {
	Path    string `json:"path" jsonschema:"absolute, or from the workspace"`
	Content string `json:"content"`
}

func (t *toolbox) write(_ context.Context, in writeInput) (string, error) {
	if err := t.files.MkdirAll(path.Dir(in.Path), 0o777); err != nil {
		return "", err
	}
	if err := t.files.WriteFile(in.Path, []byte(in.Content), 0o666); err != nil {
		return "", err
	}
	return fmt.Sprintf("wrote %d bytes", len(in.Content)), nil
}

type fetchInput struct {
	URL    string `json:"url"`
	Offset int    `json:"offset,omitempty" jsonschema:"where to go on in a long page"`
}

func (in fetchInput) start() int { return in.Offset }

func (t *toolbox) fetch(ctx context.Context, in fetchInput) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, in.URL, nil)
	if err != nil {
		return "", err
	}
	request.Header.Set("User-Agent", "cordon")
	response, err := (&http.Client{Transport: t.transport}).Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return "", failure.Err
	}
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	text, err := readText(response.Body)
	if err == nil && response.StatusCode/100 != 2 {
		err = fmt.Errorf("the server answered %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}
	return text, err
}
