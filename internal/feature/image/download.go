package image

import (
	"cmp"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"hash"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

const maxDownload = 1 << 30

func newClient(roots *x509.CertPool) *http.Client {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig = &tls.Config{RootCAs: roots}
	transport.ResponseHeaderTimeout = 2 * time.Minute
	return &http.Client{Transport: transport, Timeout: 30 * time.Minute}
}

// below returns the URL of a path beneath a base URL.
func below(top, name string) string {
	return strings.TrimSuffix(top, "/") + "/" + strings.ReplaceAll((&url.URL{Path: name}).EscapedPath(), "+", "%2B")
}

var errNotFound = errors.New("the server does not have it")

// get fetches a URL, and passes the body to use. It retries if the server is busy, as Debian's snapshots often are.
func (b *builder) get(address string, use func(io.Reader) error) error {
	const tries = 4
	for try := 1; ; try++ {
		request, err := http.NewRequestWithContext(b.ctx, http.MethodGet, address, nil)
		if err != nil {
			return err
		}
		response, err := b.client.Do(request)
		if err != nil {
			return err
		}
		switch status := response.StatusCode; status {
		case http.StatusOK:
			err = use(response.Body)
		case http.StatusNotFound:
			err = errNotFound
		default:
			err = fmt.Errorf("the server answers %d", status)
		}
		_ = response.Body.Close()
		if err == nil {
			return nil
		}
		isBusy := response.StatusCode == http.StatusTooManyRequests || response.StatusCode >= 500
		if try == tries || (!isBusy && !errors.Is(err, io.ErrUnexpectedEOF)) {
			return fmt.Errorf("%s: %w", address, err)
		}
		select {
		case <-time.After(time.Duration(try*try) * time.Second):
		case <-b.ctx.Done():
		}
	}
}

// save writes a file in the cache or the build context.
func save(name string, from io.Reader) error {
	file, err := os.Create(name) //nolint:forbidigo // in the state directory
	if err != nil {
		return err
	}
	size, err := io.Copy(file, io.LimitReader(from, maxDownload+1))
	if size > maxDownload {
		err = errors.New("it is over the limit of 1 GiB")
	}
	return cmp.Or(err, file.Close())
}

// hashOf returns nil for a file that cannot be read.
func hashOf(name string, hash hash.Hash) []byte {
	file, err := hostfs.OpenRegular(name)
	if err != nil {
		return nil
	}
	defer file.Close()
	if _, err := io.Copy(hash, file); err != nil {
		return nil
	}
	return hash.Sum(nil)
}

func sha256Of(name string) string { return fmt.Sprintf("%x", hashOf(name, sha256.New())) }

// download is a file to put in the build context.
type download struct {
	release
	url, name string
}

// download takes a file from the cache, or else from its server. Either way, it checks the SHA-256.
func (b *builder) download(d download) error {
	cached := b.cache + "/" + d.SHA256
	name := b.work + "/" + d.name
	if sha256Of(cached) == d.SHA256 {
		return os.Link(cached, name)
	}
	if err := b.get(d.url, func(body io.Reader) error { return save(name, body) }); err != nil {
		return err
	}
	if got := sha256Of(name); got != d.SHA256 {
		return fmt.Errorf("%s has the SHA-256 %s, and should have %s; "+
			"the mirror is damaged, or has been tampered with", d.url, got, d.SHA256)
	}
	_ = os.Remove(cached)     //nolint:forbidigo // in the state directory
	_ = os.Link(name, cached) // if this fails, the file is only fetched again
	return nil
}

func (b *builder) downloadAll(all []download) (failure error) {
	const atOnce = 4
	var mu sync.Mutex
	var workers sync.WaitGroup
	var next, done int
	lastReport := time.Now()
	for range atOnce {
		workers.Go(func() {
			mu.Lock()
			defer mu.Unlock()
			for next < len(all) && failure == nil {
				d := all[next]
				next++
				mu.Unlock()
				err := b.download(d)
				mu.Lock()
				failure = cmp.Or(failure, err)
				done++
				if failure == nil && (time.Since(lastReport) > 2*time.Second || done == len(all)) {
					lastReport = time.Now()
					b.say("  %d of %d files", done, len(all))
				}
			}
		})
	}
	workers.Wait()
	return failure
}

// prune deletes the cached downloads that this image does not use.
func (b *builder) prune() {
	entries, _, _ := hostfs.List(b.cache, 0)
	kept := b.releases()
	for _, entry := range entries {
		name := entry.Name()
		if isSHA256(name) && !slices.ContainsFunc(kept, func(r release) bool { return r.SHA256 == name }) {
			_ = os.Remove(b.cache + "/" + name) //nolint:forbidigo // in the state directory
		}
	}
}
