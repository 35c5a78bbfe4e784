// Package gitprogram is what git runs in a sandbox in place of gpg, gpgsm and ssh-keygen. It hands git's requests to
// the supervisor, and leaves all that needs no key of the user's to the real program.
//
// It runs as part of the command, so nothing here is trusted. Package signing decides what is signed.
//
//nolint:forbidigo // it runs in the sandbox
package gitprogram

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/git/gitconfig"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// IsAsked reports whether this process was started as git's signing program.
func IsAsked() bool { return len(os.Args) >= 4 && os.Args[1] == link.SignerRole }

// call is one start by git.
type call struct {
	token, format string
	args          []string
}

// Main returns the exit status.
func Main() int {
	c := call{token: os.Args[2], format: os.Args[3], args: os.Args[4:]}
	status, err := c.run()
	if err != nil {
		fmt.Fprintln(os.Stderr, "cordon: "+err.Error())
		return 1
	}
	return status
}

func (c call) run() (status int, err error) {
	switch {
	case c.format == SSH && c.after("-Y") == Sign && c.after("-n") == "git":
		return c.signFile()
	case c.format == SSH && slices.Equal(c.args, []string{"--default-key"}):
		return c.relay(Request{Action: DefaultKey}, printOutput)
	case c.format == SSH || os.Getenv("GNUPGHOME") != "": // a keyring of the command's own
	case c.after("-bsau") != "":
		return c.relayInput(Request{Action: Sign, Keys: []string{c.after("-bsau")}})
	case c.format == OpenPGP && c.after("--verify") != "":
		signature, err := os.ReadFile(c.after("--verify"))
		if err != nil {
			return 0, err
		}
		return c.relayInput(Request{Action: Verify, Signature: signature})
	}
	return c.runInside(os.Stdin)
}

// after returns the argument that follows an option, or "".
func (c call) after(option string) string {
	if i := slices.Index(c.args, option); i >= 0 && i+1 < len(c.args) {
		return c.args[i+1]
	}
	return ""
}

// signFile is `ssh-keygen -Y sign -n git -f KEY FILE`, which writes FILE.sig.
func (c call) signFile() (status int, err error) {
	file := c.args[len(c.args)-1]
	payload, err := os.ReadFile(file)
	if err != nil {
		return 0, err
	}
	request := Request{Action: Sign, Keys: spellings(c.after("-f")), Payload: payload}
	return c.relay(request, func(signature []byte) error { return os.WriteFile(file+".sig", signature, 0o644) })
}

// spellings returns what the user's config may call the key that git has passed as a file.
func spellings(file string) []string {
	names := []string{file}
	if inHome, found := strings.CutPrefix(file, os.Getenv("HOME")+"/"); found {
		names = append(names, "~/"+inHome)
	}
	if strings.Contains(file, ".git_signing_key_tmp") {
		literal, _ := os.ReadFile(file)
		names = []string{"key::" + string(literal)}
	}
	return names
}

func (c call) relayInput(request Request) (status int, err error) {
	if request.Payload, err = io.ReadAll(os.Stdin); err != nil {
		return 0, err
	}
	return c.relay(request, printOutput)
}

func printOutput(output []byte) error {
	_, err := os.Stdout.Write(output)
	return err
}

// relay asks the supervisor, and then tries the sandbox's own keys if the user has none that fits.
func (c call) relay(request Request, deliver func(output []byte) error) (status int, err error) {
	request.Token, request.Format = c.token, c.format
	input := request.Payload
	request.Payload = input[:min(len(input), MaxPayload+1)] // enough to be refused
	answer, err := ask(request)
	if err == nil && (answer.NotOnHost != "" || mayHaveImported(answer)) {
		status, err = c.runInside(bytes.NewReader(input))
		if request.Action == Verify || (status == 0 && err == nil) {
			return status, err
		}
		request.FailedInside = true
		answer, err = ask(request)
	}
	if err != nil {
		return 0, err
	}
	_, _ = os.Stderr.Write(answer.Messages)
	if len(answer.Output) > 0 {
		err = deliver(answer.Output)
	}
	return answer.Status, err
}

// mayHaveImported reports whether the user's keyring lacks a key, and the command has a keyring too.
func mayHaveImported(answer Answer) bool {
	_, err := os.Stat(os.Getenv("HOME") + "/.gnupg")
	return err == nil && bytes.Contains(answer.Output, []byte("[GNUPG:] NO_PUBKEY "))
}

// runInside runs the real program, with what the sandbox has.
func (c call) runInside(input io.Reader) (status int, err error) {
	cmd := exec.Command(gitconfig.UsualSigner(c.format), c.args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = input, os.Stdout, os.Stderr
	err = cmd.Run()
	if exit, hasRun := errors.AsType[*exec.ExitError](err); hasRun {
		return max(exit.ExitCode(), 1), nil
	}
	return 0, err
}
