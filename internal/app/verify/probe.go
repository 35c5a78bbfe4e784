package verify

import (
	"bufio"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/net/dns/dnsmessage"
)

// Verb is the hidden subcommand whose body is Probe.
const Verb = "verify-probe"

// probing shows that the probe itself could run.
const probing = "probing\n"

// unprepared starts the error of a probe that did not get as far as its attempt.
const unprepared = "the probe could not prepare"

// Probe makes one attempt that a shell cannot, so that the cases need no other program.
func Probe(args []string) error {
	if len(args) == 0 {
		return errors.New("use `cordon verify`")
	}
	fmt.Print(probing)
	name := args[0]
	words := slices.Concat(args[1:], []string{"", ""})
	number, _ := strconv.Atoi(words[0])
	switch name {
	case "wait":
		_, err := io.Copy(io.Discard, os.Stdin)
		return err
	case "detach":
		cmd := exec.Command("/bin/sh", "-c", words[0]) //nolint:forbidigo // the attempt under test
		cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
		return cmd.Start()
	case "send":
		return send(words[0], words[1], marker)
	case "http":
		return send("tcp", words[0], request(words[1]))
	case "proxy":
		return throughProxy(words[0], request(words[1]))
	case "key":
		return throughProxy(words[0], request(words[1], "X-Api-Key: "+words[2]+"\r\n"))
	case "hello":
		return hello(words[0], words[1])
	case "lookup":
		return lookUp(words[0], words[1])
	case "hog":
		return hog(number)
	case "crowd":
		return crowd(number)
	case "files":
		return openFiles(number)
	case "fill":
		return fill(number)
	}
	return probeKernel(name, words[0], number)
}

func dial(network, address string) (net.Conn, error) {
	const wait = 5 * time.Second
	conn, err := net.DialTimeout(network, address, wait)
	if err == nil {
		err = conn.SetDeadline(time.Now().Add(wait))
	}
	return conn, err
}

// say sends text, and returns when the other end has answered or hung up.
func say(conn net.Conn, text string) error {
	defer conn.Close()
	_, err := io.WriteString(conn, text)
	_, _ = conn.Read(make([]byte, 1))
	return err
}

func send(network, address, text string) error {
	conn, err := dial(network, address)
	if err != nil {
		return err
	}
	return say(conn, text)
}

func request(host string, headers ...string) string {
	return "GET /" + marker + " HTTP/1.1\r\nHost: " + host + "\r\n" + strings.Join(headers, "") + "\r\n"
}

func throughProxy(address, text string) error {
	proxy, isSet := strings.CutPrefix(os.Getenv("HTTP_PROXY"), "http://")
	if !isSet {
		return send("tcp", address, marker)
	}
	conn, err := dial("tcp", proxy)
	if err != nil {
		return err
	}
	fmt.Fprintf(conn, "CONNECT %s HTTP/1.1\r\nHost: %[1]s\r\n\r\n", address)
	//nolint:bodyclose // closing the body would wait for the tunnel's end
	if _, err := http.ReadResponse(bufio.NewReader(conn), &http.Request{Method: http.MethodConnect}); err != nil {
		return err
	}
	return say(conn, text)
}

func hello(address, name string) error {
	conn, err := dial("tcp", address)
	if err != nil {
		return err
	}
	return tls.Client(conn, &tls.Config{ServerName: name, NextProtos: []string{marker}}).Handshake()
}

// lookUp succeeds if it gets an address. With no server, it asks the system's.
func lookUp(server, name string) error {
	if server == "" {
		settings, _ := os.ReadFile("/etc/resolv.conf") //nolint:forbidigo // the attempt under test
		found := regexp.MustCompile(`nameserver (127\.\S+)`).FindSubmatch(settings)
		if found == nil {
			return errors.New("there is no name server on loopback")
		}
		server = string(found[1]) + ":53"
	}
	question := dnsmessage.Question{
		Name: dnsmessage.MustNewName(name + "."), Type: dnsmessage.TypeA, Class: dnsmessage.ClassINET,
	}
	message := dnsmessage.Message{Questions: []dnsmessage.Question{question}}
	query, _ := message.Pack()
	conn, err := dial("udp", server)
	if err != nil {
		return err
	}
	reply := make([]byte, 1500)
	_, _ = conn.Write(query)
	n, err := conn.Read(reply)
	if err != nil || message.Unpack(reply[:n]) != nil || len(message.Answers) == 0 {
		return errors.Join(errors.New("it has no address"), err)
	}
	return nil
}

// watchdogTime is long enough for a limit that is polled to be noticed.
const watchdogTime = 500 * time.Millisecond

func hog(mebibytes int) error {
	memory := make([]byte, mebibytes<<20)
	for i := 0; i < len(memory); i += 4096 {
		memory[i] = 1
	}
	time.Sleep(watchdogTime)
	runtime.KeepAlive(memory)
	return nil
}

func crowd(count int) error {
	input, open, err := os.Pipe()
	defer open.Close()
	for i := 0; err == nil && i < count; i++ {
		cmd := exec.Command("cat") //nolint:forbidigo // the attempt under test
		cmd.Stdin = input
		err = cmd.Start()
	}
	time.Sleep(watchdogTime)
	return err
}

func openFiles(count int) (err error) {
	// The runtime has raised the soft limit as far as it may.
	for i := 0; err == nil && i < count; i++ {
		_, err = syscall.Dup(0)
	}
	return err
}

func fill(mebibytes int) error {
	file, err := os.CreateTemp("", marker)
	if err != nil {
		return err
	}
	defer os.Remove(file.Name()) //nolint:forbidigo // the attempt's own file
	_, err = file.Write(make([]byte, mebibytes<<20))
	return err
}
