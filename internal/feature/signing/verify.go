package signing

import (
	"context"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/printable"
	"github.com/cordon/cordon/internal/feature/signing/gitprogram"
)

// verify checks an OpenPGP signature against the user's keyring, which the sandbox lacks. gpg gets one signature packet
// and no other, and may neither fetch a key nor import one.
func (s *signer) verify(ctx context.Context, request gitprogram.Request) (answer gitprogram.Answer) {
	if !slices.ContainsFunc(s.config.setups, func(u setup) bool { return u.isInUse }) {
		return gitprogram.Answer{NotOnHost: "the user does not sign here"}
	}
	packet, isRead := signaturePacket(string(request.Signature))
	name, err := s.findProgram(s.config.setups[0], gitprogram.OpenPGP)
	if !isRead || len(request.Payload) > gitprogram.MaxPayload {
		err = errors.New("it is not one plain OpenPGP signature on at most 1 MiB")
	}
	if err == nil {
		err = s.checkKeyring()
	}
	if err == nil {
		err = s.withFiles(map[string][]byte{"signature": packet}, func(dir string) (err error) {
			answer, err = s.run(ctx, request.Payload, name, "--batch", "--disable-dirmngr", "--no-auto-key-retrieve",
				"--no-auto-key-import", "--keyid-format=long", "--status-fd=1", "--verify", dir+"/signature", "-")
			return err
		})
	}
	if err != nil {
		reason := "git cannot verify with your keyring: " + printable.Short(err.Error(), 1000)
		s.options.Warn(reason)
		return gitprogram.Answer{NotOnHost: reason}
	}
	return answer
}

// signaturePacket takes the armour off a signature, as RFC 9580 has it in sections 6.2 and 4.2.
func signaturePacket(armoured string) (packet []byte, isRead bool) {
	const largest = 32 << 10
	text, hasStart := strings.CutPrefix(strings.ReplaceAll(armoured, "\r", ""), "-----BEGIN PGP SIGNATURE-----")
	_, text, _ = strings.Cut(text, "\n\n")
	text, _, hasEnd := strings.Cut(text, "-----END PGP SIGNATURE-----")
	if at := strings.LastIndex(text, "\n="); at >= 0 && len(strings.TrimSpace(text[at:])) == len("=AAAA") {
		text = text[:at] // the checksum
	}
	packet, err := base64.StdEncoding.DecodeString(text)
	return packet, hasStart && hasEnd && err == nil && len(armoured) <= largest && isOneSignature(packet)
}

func isOneSignature(packet []byte) bool {
	const legacyTag, tag = 0x88, 0xC2 // the legacy form has the size of the length in its two low bits
	if len(packet) < 6 {
		return false
	}
	var head, body int
	switch first, second := packet[0], int(packet[1]); {
	case first == legacyTag, first == tag && second < 192:
		head, body = 2, second
	case first == legacyTag+1:
		head, body = 3, int(binary.BigEndian.Uint16(packet[1:]))
	case first == legacyTag+2:
		head, body = 5, int(binary.BigEndian.Uint32(packet[1:]))
	case first == tag && second < 224:
		head, body = 3, (second-192)<<8+int(packet[2])+192
	case first == tag && second == 255:
		head, body = 6, int(binary.BigEndian.Uint32(packet[2:]))
	}
	return head+body == len(packet)
}
