//go:build e2e

package replica

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"math/big"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/argocd-winnow/winnow/internal/test/lab"
)

func write(t *testing.T, o Options) error {
	client, err := Connect(o)
	lab.Must(t, err)
	return errors.Join(client.Set(t.Context(), "key", "value", 0).Err(), client.Close())
}

func file(t *testing.T, content []byte) string {
	path := filepath.Join(t.TempDir(), "file")
	lab.Must(t, os.WriteFile(path, content, 0o600))
	return path
}

func TestRealRedisWithTLSAndAUser(t *testing.T) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	lab.Must(t, err)
	template := &x509.Certificate{SerialNumber: big.NewInt(1), NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	der, err := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	lab.Must(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	lab.Must(t, err)
	cert, address := file(t, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})), lab.FreeAddress(t)
	lab.StartRedis(t, "--tls-port", strings.Split(address, ":")[1], "--tls-auth-clients", "no", "--tls-cert-file", cert,
		"--tls-key-file", file(t, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})),
		"--aclfile", file(t, []byte("user default off\nuser winnow on >hunter2 ~* +@all\n")))

	o := Options{URL: "rediss://" + address, Username: "winnow", Password: "hunter2", CAFile: cert}
	lab.Eventually(t, "a write", func() error { return write(t, o) })
	untrusting, wrong := o, o
	untrusting.CAFile, wrong.Password = "", "other"
	if write(t, untrusting) == nil || write(t, wrong) == nil {
		t.Error("an unknown certificate or a wrong password was accepted")
	}
}

func TestRealSentinelFailsOver(t *testing.T) {
	master := lab.StartRedis(t, "--requirepass", "hunter2", "--repl-diskless-sync-delay", "0")
	_, port, _ := strings.Cut(master.Address, ":")
	spare := lab.StartRedis(t, "--requirepass", "hunter2", "--masterauth", "hunter2", "--replicaof", "127.0.0.1", port)
	lab.Eventually(t, "replication", func() error {
		if info := spare.CLI("-a", "hunter2", "INFO", "replication"); !strings.Contains(info, "master_link_status:up") {
			return errors.New(info)
		}
		return nil
	})
	address := lab.FreeAddress(t)
	config := file(t, fmt.Appendf(nil, "bind 127.0.0.1\nport %s\nsentinel monitor argocd 127.0.0.1 %s 1\nsentinel auth-pass argocd hunter2\nsentinel down-after-milliseconds argocd 1500\n",
		strings.Split(address, ":")[1], port))
	o := Options{URL: "redis+sentinel://" + address + "?master_name=argocd", Password: "hunter2"}
	lab.Start(t, func() error { return write(t, o) }, func() *exec.Cmd { return exec.Command("redis-server", config, "--sentinel") })

	client, err := Connect(o)
	lab.Must(t, err)
	defer func() { _ = client.Close() }()
	lab.Must(t, client.Set(t.Context(), "key", "before", 0).Err())
	time.Sleep(1500 * time.Millisecond) // Sentinel learns of the spare from the master's first report.
	master.Kill()
	lab.Eventually(t, "the same client to reach the new master", func() error { return client.Set(t.Context(), "key", "after", 0).Err() })
	if got := spare.CLI("-a", "hunter2", "--no-auth-warning", "GET", "key"); got != "after\n" {
		t.Errorf("the spare has %q", got)
	}
}
