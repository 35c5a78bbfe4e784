package disguise

import (
	"bytes"
	"crypto/x509"
	"encoding/binary"
	"encoding/pem"
	"strings"
)

// readKeys hides the body of each PEM block that is not known to be public. It finds the blocks itself, as package pem
// skips a damaged one without a word.
func readKeys(text string) (fields []field, ok bool) {
	const begin, end, dashes = "-----BEGIN ", "-----END ", "-----"
	done := 0
	for at := indexOrEnd(text, 0, begin); at < len(text); at = indexOrEnd(text, done, begin) {
		name, _, found := strings.Cut(text[at+len(begin):], dashes)
		if !found || strings.Contains(name, "\n") {
			return nil, false
		}
		body := at + len(begin) + len(name) + len(dashes)
		bodyEnd := indexOrEnd(text, body, end)
		f := fieldAt(opaque, text, body, bodyEnd)
		f.name, f.key = name, name
		if isPublicBlock(name) && !strings.Contains(f.value, begin) {
			f.kind = public
		}
		fields = append(fields, besideKeys(text, done, at), fieldAt(label, text, at, body), f)
		done = bodyEnd
		if footer := end + name + dashes; strings.HasPrefix(text[done:], footer) {
			done += len(footer)
			fields = append(fields, fieldAt(public, text, bodyEnd, done))
		}
	}
	if done == 0 {
		return []field{fieldAt(public, text, 0, len(text))}, isPublic(strings.TrimSpace(text))
	}
	return append(fields, besideKeys(text, done, len(text))), true
}

// besideKeys is the text between blocks. Bundles have fingerprints there, and `openssl pkey -text` the key once more.
func besideKeys(text string, start, end int) field {
	f := fieldAt(label, text, start, end)
	if strings.Contains(f.value, "Private-Key") || strings.Contains(f.value, "PRIVATE KEY") {
		f.kind = opaque
	}
	return f
}

func isPublicBlock(name string) bool {
	return !strings.Contains(name, "PRIVATE") && (strings.Contains(name, "CERTIFICATE") ||
		strings.Contains(name, "PUBLIC KEY") || strings.HasSuffix(name, "PARAMETERS") || name == "X509 CRL")
}

// isPublic is true for a value that is only certificates or public keys.
func isPublic(value string) bool {
	if strings.HasPrefix(value, "ssh-") || strings.HasPrefix(value, "ecdsa-sha2-") {
		return strings.Contains(value, " AAAA") && !strings.Contains(value, "\n")
	}
	if !strings.HasPrefix(value, "-----BEGIN ") {
		return false
	}
	for text := range strings.SplitSeq(strings.ReplaceAll(value, `\n`, "\n")[len("-----BEGIN "):], "-----BEGIN ") {
		block, rest := pem.Decode([]byte("-----BEGIN " + text))
		if block == nil || !isPublicBlock(block.Type) || len(bytes.TrimSpace(rest)) > 0 {
			return false
		}
	}
	return true
}

// isPublicBinary is true for a certificate or a public key in DER, and for a Java key store with only certificates.
func isPublicBinary(data []byte) bool {
	if store, found := bytes.CutPrefix(data, []byte("\xfe\xed\xfe\xed\x00\x00\x00\x02")); found {
		return holdsOnlyCertificates(store)
	}
	_, notCertificate := x509.ParseCertificate(data)
	_, notKey := x509.ParsePKIXPublicKey(data)
	return notCertificate == nil || notKey == nil
}

func holdsOnlyCertificates(store []byte) bool {
	const certificateTag, dateSize, checksumSize = 2, 8, 20
	skip := func(size uint64) { store = store[min(size, uint64(len(store))):] }
	number := func(size uint64) uint64 {
		var padded [8]byte
		copy(padded[8-size:], store)
		skip(size)
		return binary.BigEndian.Uint64(padded[:])
	}
	for count := number(4); count > 0; count-- {
		if number(4) != certificateTag {
			return false
		}
		skip(number(2) + dateSize) // the alias
		skip(number(2))            // the certificate's type
		skip(number(4))
	}
	return len(store) == checksumSize
}
