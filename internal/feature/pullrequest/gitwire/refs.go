package gitwire

import (
	"errors"
	"io"
	"strings"
)

var errRefs = errors.New("the server's list of refs is malformed")

// readFirstRef reads an answer from info/refs up to its first ref, in version 0 or 1 of the protocol. The line is
// empty if there is none.
func readFirstRef(in io.Reader) (line, capabilities string, err error) {
	service, err := readSection(in)
	if err != nil || len(service) == 0 || !strings.HasPrefix(service[0], "# service=") {
		return "", "", errRefs
	}
	line, err = readPacket(in)
	if line == "version 1\n" {
		line, err = readPacket(in)
	}
	line, capabilities, _ = strings.Cut(line, "\x00")
	return line, capabilities, err
}

// ReadDefaultBranch returns the ref that HEAD names in git-upload-pack's list of refs, or "". It reads only the start.
func ReadDefaultBranch(in io.Reader) (string, error) {
	_, capabilities, err := readFirstRef(in)
	for capability := range strings.FieldsSeq(capabilities) {
		if ref, found := strings.CutPrefix(capability, "symref=HEAD:"); found {
			return ref, nil
		}
	}
	return "", err
}

// ReadRefs calls visit for each ref in a server's list, with its ID in hex.
func ReadRefs(in io.Reader, visit func(ref, id string)) error {
	line, _, err := readFirstRef(in)
	for ; line != ""; line, err = readPacket(in) {
		id, ref, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		if isID(id) {
			visit(ref, id)
		} else if id != "shallow" {
			return errRefs
		}
	}
	return err
}
