package gitwire

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
)

// maxHead bounds all that precedes the pack.
const maxHead = 4 << 20

// Push is the start of a request to git-receive-pack. It has no Updates if it is git's probe for a login.
type Push struct {
	Updates []Update
	// Shallow has the commits whose parents the client says that it lacks.
	Shallow []string
	// Options has the push options, those of a certificate too.
	Options      []string
	Capabilities []string
	// Head holds the bytes that all this was read from. The pack follows them.
	Head []byte
}

// Update moves a ref. Old and New are in hex.
type Update struct{ Old, New, Ref string }

// Creates reports whether the client takes the ref for absent.
func (u Update) Creates() bool { return strings.Trim(u.Old, "0") == "" }

// Deletes reports whether the ref is to go.
func (u Update) Deletes() bool { return strings.Trim(u.New, "0") == "" }

var (
	errUpdate      = errors.New("it has a line that is no update of a ref")
	errCertificate = errors.New("its certificate is malformed")
)

// ReadPush reads up to the pack.
func ReadPush(in *bufio.Reader) (*Push, error) {
	var head bytes.Buffer
	push := new(Push)
	err := push.read(io.TeeReader(io.LimitReader(in, maxHead), &head))
	if head.Len() == maxHead {
		return nil, fmt.Errorf("its list of refs is over %d MiB", maxHead>>20)
	} else if err != nil {
		return nil, err
	}
	// Anything else here would be a section that a server reads, and that was not judged.
	next, err := in.Peek(len("PACK"))
	isEnd := len(next) == 0 && errors.Is(err, io.EOF)
	if !isEnd && (string(next) != "PACK" || len(push.Updates) == 0) {
		return nil, errors.New("something other than a pack follows its refs")
	}
	push.Head = head.Bytes()
	return push, nil
}

func (p *Push) read(in io.Reader) error {
	lines, err := readSection(in)
	if err != nil {
		return err
	}
	for len(lines) > 0 && strings.HasPrefix(lines[0], "shallow ") {
		id := strings.TrimSuffix(strings.TrimPrefix(lines[0], "shallow "), "\n")
		if !isID(id) {
			return errUpdate
		}
		p.Shallow = append(p.Shallow, id)
		lines = lines[1:]
	}
	if len(lines) == 0 {
		return nil
	}
	first, capabilities, _ := strings.Cut(lines[0], "\x00")
	p.Capabilities = strings.Fields(capabilities)
	if first == "push-cert" {
		err = p.addCertificate(lines[1:])
	} else {
		lines[0] = first
		err = p.addUpdates(lines)
	}
	if err != nil || !p.has("push-options") {
		return err
	}
	options, err := readSection(in)
	for _, option := range options {
		p.Options = append(p.Options, strings.TrimSuffix(option, "\n"))
	}
	return err
}

func (p *Push) has(capability string) bool { return slices.Contains(p.Capabilities, capability) }

func isID(text string) bool { return gitrepo.IsHexID(text) && text == strings.ToLower(text) }

func (p *Push) addUpdates(lines []string) error {
	const longestRef = 1024
	for _, line := range lines {
		words := strings.Split(strings.TrimSuffix(line, "\n"), " ")
		if len(words) != 3 || !isID(words[0]) || !isID(words[1]) || len(words[0]) != len(words[1]) ||
			len(words[2]) > longestRef || !gitrepo.IsRefName(words[2]) {
			return errUpdate
		}
		p.Updates = append(p.Updates, Update{words[0], words[1], words[2]})
	}
	return nil
}

// addCertificate takes the updates from a signed push. A server joins the packets, and takes all between the first
// empty line and the last start of a signature. So each packet must be one line, and there must be one signature.
func (p *Push) addCertificate(lines []string) error {
	const end = "push-cert-end\n"
	isOdd := func(line string) bool {
		return strings.IndexByte(line, '\n') != len(line)-1 || strings.Contains(line, "\x00")
	}
	startsSignature := func(line string) bool { return strings.HasPrefix(line, "-----BEGIN ") }
	blank, signature := slices.Index(lines, "\n"), slices.IndexFunc(lines, startsSignature)
	if blank < 1 || signature < blank+2 || slices.Index(lines, end) != len(lines)-1 ||
		slices.ContainsFunc(lines, isOdd) {
		return errCertificate
	}
	for _, line := range lines[signature+1:] {
		if startsSignature(line) || strings.Contains(line, " refs/") {
			return errCertificate
		}
	}
	for _, header := range lines[:blank] {
		if option, isOption := strings.CutPrefix(header, "push-option "); isOption {
			p.Options = append(p.Options, strings.TrimSuffix(option, "\n"))
		}
	}
	return p.addUpdates(lines[blank+1 : signature])
}
