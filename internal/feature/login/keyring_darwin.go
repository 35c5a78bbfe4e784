package login

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"os/exec"
	"strings"
)

// security runs the program that the keychain's items of Claude Code already trust.
func security(input string, args ...string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(context.Background(), keyringPatience)
	defer cancel()
	command := exec.CommandContext(ctx, "/usr/bin/security", args...) //nolint:forbidigo // the system's own program
	command.Stdin = strings.NewReader(input)
	return command.Output()
}

func readKeyring(service, account string) ([]byte, error) {
	const notFound = 44
	text, err := security("", "find-generic-password", "-s", service, "-a", account, "-w")
	if exit, failed := errors.AsType[*exec.ExitError](err); failed && exit.ExitCode() == notFound {
		return nil, nil
	}
	// An item that is not one line of ASCII is printed in hex.
	decoded, notHex := hex.DecodeString(string(bytes.TrimSpace(text)))
	if notHex == nil && bytes.HasPrefix(decoded, []byte("{")) {
		return decoded, err
	}
	return text, err
}

// writeKeyring keeps the text out of the arguments, unless it is too long for a line of input.
func writeKeyring(service, account string, text []byte) (err error) {
	const longestLine = 4000
	encoded := hex.EncodeToString(text)
	line := fmt.Sprintf("add-generic-password -U -s %q -a %q -X %s\n", service, account, encoded)
	if len(line) <= longestLine {
		_, err = security(line, "-i")
	} else {
		_, err = security("", "add-generic-password", "-U", "-s", service, "-a", account, "-X", encoded)
	}
	if err != nil {
		return err
	}
	stored, err := readKeyring(service, account)
	if err == nil && !bytes.Equal(bytes.TrimSpace(stored), bytes.TrimSpace(text)) {
		return errors.New("the keychain did not take it")
	}
	return err
}
