package signing

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"mvdan.cc/sh/v3/shell"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/wordlist"
	"github.com/cordon/cordon/internal/feature/program"
	"github.com/cordon/cordon/internal/feature/signing/gitprogram"
)

// steering are the variables that name what a signing program runs, loads or obeys.
const steering = "GNUPGHOME SSH_ASKPASS SSH_AUTH_SOCK SSH_SK_PROVIDER SSH_SK_HELPER SSH_PKCS11_HELPER TMPDIR"

// environment returns the user's variables, less those that lead to where a command can write.
func (s *signer) environment() []string {
	env := slices.DeleteFunc(slices.Clone(s.options.Config.Host.Environ), func(pair string) bool {
		name, value, _ := strings.Cut(pair, "=")
		return wordlist.Has(steering, name) && strings.Contains(value, "/") && !s.finder.IsSafe(value)
	})
	// The command reads the terminal, and would get a passphrase that was typed there. Given /dev/null in its place,
	// pinentry would wait for a key.
	return append(env, "PATH="+strings.Join(s.finder.Dirs(), ":"), "GPG_TTY=/dev/no-terminal")
}

// run runs one of the user's programs, with no terminal and away from the workspace.
func (s *signer) run(ctx context.Context, input []byte, name string, args ...string) (gitprogram.Answer, error) {
	var output, messages bytes.Buffer
	cmd := exec.CommandContext(ctx, name, args...) //nolint:forbidigo // the finder has judged the program
	cmd.Dir, cmd.Env = "/", s.environment()
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(input), &output, &messages
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = time.Second // an agent that it has started may keep its pipes
	err := cmd.Run()
	answer := gitprogram.Answer{Output: output.Bytes(), Messages: messages.Bytes()}
	exit, hasFailed := errors.AsType[*exec.ExitError](err)
	switch {
	case ctx.Err() != nil:
		return answer, fmt.Errorf("%s gave no answer in %v", path.Base(name), patience)
	case hasFailed:
		answer.Status = max(exit.ExitCode(), 1)
	case err != nil && !errors.Is(err, exec.ErrWaitDelay):
		return answer, err
	}
	return answer, nil
}

// failure explains a program's failure in its own words, without gpg's status lines.
func failure(name string, answer gitprogram.Answer, fix string) error {
	var said []string
	for line := range strings.Lines(string(answer.Messages)) {
		if line = strings.TrimSpace(line); line != "" && !strings.HasPrefix(line, "[GNUPG:]") {
			said = append(said, line)
		}
	}
	const format = "%s failed on the host (%s); it cannot ask on this terminal, so if the key is locked, %s"
	return fmt.Errorf(format, path.Base(name), strings.Join(slices.Compact(said), "; "), fix)
}

// workDir is in the state directory, where no sandbox can swap a file. It holds nothing between requests.
const workDir = "signing/v1"

// withFiles calls use with a new folder that has the files.
//
//nolint:forbidigo // in the state directory
func (s *signer) withFiles(files map[string][]byte, use func(dir string) error) error {
	state := s.options.Config.Host.StateDir()
	if state == "" {
		return errors.New("there is nowhere to work; set HOME or XDG_STATE_HOME")
	}
	parent := path.Join(state, workDir)
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return err
	}
	left, _, _ := hostfs.List(parent, 0)
	for _, entry := range left { // of a supervisor that was killed
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > time.Hour {
			_ = os.RemoveAll(parent + "/" + entry.Name())
		}
	}
	dir, err := os.MkdirTemp(parent, "")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	for name, content := range files {
		if err := os.WriteFile(dir+"/"+name, content, 0o600); err != nil {
			return err
		}
	}
	return use(dir)
}

// signWithSSH passes the arguments that git does, which are all that programs such as 1Password's understand.
func (s *signer) signWithSSH(ctx context.Context, name, key string, payload []byte) (gitprogram.Answer, error) {
	literal, isLiteral := literalKey(key)
	file := s.hostPath(key)
	// Given a public key, ssh-keygen also tries the private one beside it.
	if !isLiteral && (!s.finder.IsSafe(file) || !s.finder.IsSafe(strings.TrimSuffix(file, ".pub"))) {
		return gitprogram.Answer{}, fmt.Errorf("the key %s is not used on the host, as %w", key, program.ErrPlanted)
	}
	var signature []byte
	err := s.withFiles(map[string][]byte{"payload": payload, "key": []byte(literal + "\n")}, func(dir string) error {
		if isLiteral {
			file = dir + "/key"
		}
		answer, err := s.run(ctx, nil, name, "-Y", "sign", "-n", "git", "-f", file, dir+"/payload")
		if err != nil {
			return err
		}
		signature, _ = hostfs.ReadFile(dir+"/payload.sig", gitprogram.MaxPayload)
		if answer.Status != 0 || !bytes.HasPrefix(signature, []byte("-----BEGIN SSH SIGNATURE-----")) {
			return failure(name, answer, "load it with ssh-add")
		}
		return nil
	})
	return gitprogram.Answer{Output: signature}, err
}

// checkKeyring refuses a keyring in which a command could have written a gpg.conf, as that can name programs.
func (s *signer) checkKeyring() error {
	if dir := s.options.Config.Host.PathVariable("GNUPGHOME", ".gnupg"); !s.finder.IsSafe(dir) {
		return fmt.Errorf("the keyring %s is not used on the host, as %w", dir, program.ErrPlanted)
	}
	return nil
}

func (s *signer) signWithGPG(ctx context.Context, name, key string, payload []byte) (gitprogram.Answer, error) {
	if err := s.checkKeyring(); err != nil {
		return gitprogram.Answer{}, err
	}
	answer, err := s.run(ctx, payload, name, "--status-fd=2", "-bsau", key)
	isSigned := answer.Status == 0 && bytes.Contains(answer.Messages, []byte("[GNUPG:] SIG_CREATED "))
	if err == nil && !isSigned {
		err = failure(name, answer, "unlock it by signing once outside, or use a graphical pinentry")
	}
	return answer, err
}

// defaultKey runs gpg.ssh.defaultKeyCommand, and returns its first key.
func (s *signer) defaultKey(ctx context.Context, u setup) (string, error) {
	// Git splits it into words, and expands no variable.
	words, err := shell.Fields(strings.ReplaceAll(u.keyCommand, "$", "\x01"), nil)
	if err != nil || len(words) == 0 {
		return "", errors.New("your git config has neither user.signingKey nor a usable gpg.ssh.defaultKeyCommand")
	}
	for i, word := range words {
		words[i] = strings.ReplaceAll(word, "\x01", "$")
		if path.IsAbs(word) && !s.finder.IsSafe(word) {
			return "", fmt.Errorf("%s is not run on the host, as %w", word, program.ErrPlanted)
		}
	}
	name, err := s.finder.Find(words[0])
	if err != nil {
		return "", err
	}
	answer, err := s.run(ctx, nil, name, words[1:]...)
	if err != nil {
		return "", err
	}
	line, _, _ := strings.Cut(string(answer.Output), "\n")
	key, isLiteral := literalKey(line)
	if answer.Status != 0 || !isLiteral {
		return "", failure(name, answer, "load it with ssh-add")
	}
	return "key::" + key, nil
}
