package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/folio/folio/stores"
)

// outages strikes four times while operations are under way. Each outage lasts
// until every lease has run out.
func outages(strike func(ctx context.Context, counts *tally, n int) error, repair func(context.Context) error) func(context.Context, *tally) error {
	return func(ctx context.Context, counts *tally) error {
		for n := range 4 {
			if err := awaitMore(ctx, counts, operations, 150); err != nil {
				return err
			}
			if err := strike(ctx, counts, n); err != nil {
				return err
			}
			counts.add("faults: outages of the store")
			sleep(ctx, 2*lease)
			if err := repair(ctx); err != nil {
				return err
			}
		}
		return awaitMore(ctx, counts, operations, 150)
	}
}

func TestThePromisesHoldWhenTheDiskFills(t *testing.T) {
	onlyIfLong(t)
	const size = 96 << 20
	disk := t.TempDir()
	if err := syscall.Mount("tmpfs", disk, "tmpfs", 0, "size="+strconv.Itoa(size)); err != nil {
		t.Skip("needs the right to mount a tmpfs:", err)
	}
	t.Cleanup(func() { assert.NoError(t, syscall.Unmount(disk, syscall.MNT_DETACH)) })

	ballast, path := filepath.Join(disk, "ballast"), filepath.Join(disk, "chaos.db")
	trial := shortTrial(path)
	trial.disaster = outages(func(ctx context.Context, counts *tally, _ int) error {
		if err := os.WriteFile(ballast, make([]byte, size), 0o600); !errors.Is(err, syscall.ENOSPC) {
			return errors.Join(errors.New("the disk did not fill"), err)
		}
		// SQLite reuses its log for a while, so wait until a worker has failed.
		return awaitMore(ctx, counts, startsFailed, 1)
	}, func(context.Context) error { return os.Remove(ballast) })
	require.Zero(t, len(play(t, trial).violations))

	store, err := stores.Open(t.Context(), path)
	require.NoError(t, err)
	defer store.Close()
	var verdict string
	require.NoError(t, store.DB().QueryRowContext(t.Context(), "PRAGMA integrity_check").Scan(&verdict))
	assert.Equal(t, "ok", verdict)
}

func TestThePromisesHoldWhenPostgresCrashes(t *testing.T) {
	onlyIfLong(t)
	server := newPostgres(t)
	require.NoError(t, server.start(t.Context()))
	trial := shortTrial(server.url)
	trial.disaster = outages(func(_ context.Context, _ *tally, n int) error {
		// SIGQUIT is an immediate stop: no checkpoint, and no backend finishes.
		return server.stop([]syscall.Signal{syscall.SIGKILL, syscall.SIGQUIT}[n%2])
	}, server.start)
	require.Zero(t, len(play(t, trial).violations))

	log, err := os.ReadFile(server.log.Name())
	require.NoError(t, err)
	assert.GreaterOrEqual(t, strings.Count(string(log), "automatic recovery in progress"), 4)
}

// postgres is a server of the test's own, with the default settings.
type postgres struct {
	bin, dir, port, url string
	owner               *syscall.Credential
	log                 *os.File
	process             *os.Process
	ended               chan struct{}
}

func newPostgres(t *testing.T) *postgres {
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if path, err := exec.LookPath("initdb"); err == nil {
		found = append(found, path)
	}
	if len(found) == 0 {
		require.NotEqual(t, "true", os.Getenv("CI"), "PostgreSQL's initdb is missing")
		t.Skip("needs PostgreSQL's initdb")
	}
	dir, err := os.MkdirTemp("", "chaos-postgres") // t.TempDir is closed to other users
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(dir)) })
	p := &postgres{bin: filepath.Dir(found[len(found)-1]), dir: dir}
	if os.Geteuid() == 0 { // as which PostgreSQL refuses to run
		nobody, err := user.Lookup("nobody")
		require.NoError(t, err)
		uid, _ := strconv.Atoi(nobody.Uid)
		gid, _ := strconv.Atoi(nobody.Gid)
		p.owner = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
		require.NoError(t, os.Chown(dir, uid, gid))
	}
	p.log, err = os.Create(filepath.Join(dir, "log"))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, errors.Join(p.stop(syscall.SIGQUIT), p.log.Close())) })

	free, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	_, p.port, _ = net.SplitHostPort(free.Addr().String())
	require.NoError(t, free.Close())
	p.url = fmt.Sprintf("postgres://chaos@127.0.0.1:%s/postgres?sslmode=disable", p.port)
	require.NoError(t, p.command("initdb", "-D", "data", "-U", "chaos", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync").Run())
	return p
}

func (p *postgres) command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(p.bin, name), args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = p.dir, p.log, p.log, tether()
	cmd.SysProcAttr.Credential = p.owner
	return cmd
}

// start tries again while the backends of a killed server are still leaving.
func (p *postgres) start(ctx context.Context) error {
	ctx, stop := context.WithTimeout(ctx, time.Minute)
	defer stop()
	for sleep(ctx, 100*time.Millisecond) {
		if p.process == nil || len(p.ended) > 0 {
			cmd, ended := p.command("postgres", "-D", "data", "-h", "127.0.0.1", "-p", p.port, "-k", ""), make(chan struct{}, 1)
			if err := cmd.Start(); err != nil {
				return err
			}
			p.process, p.ended = cmd.Process, ended
			go func() {
				_ = cmd.Wait() // the log says why
				ended <- struct{}{}
			}()
		}
		if store, err := stores.Open(ctx, p.url); err == nil {
			return store.Close()
		}
	}
	log, _ := os.ReadFile(p.log.Name())
	return fmt.Errorf("PostgreSQL did not start: %w\n%s", ctx.Err(), log[max(0, len(log)-2000):])
}

func (p *postgres) stop(signal syscall.Signal) error {
	if p.process == nil {
		return nil
	}
	err := p.process.Signal(signal)
	<-p.ended
	p.process = nil
	return err
}
