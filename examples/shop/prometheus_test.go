package main

import (
	"encoding/json"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/folio/folio/steps/providertest"
)

const (
	alertsFile    = "../../docs/prometheus/alerts.yml"
	dashboardFile = "../../docs/grafana/dashboard.json"
)

func program(t *testing.T, name string) string {
	path, err := exec.LookPath(name)
	if err != nil && os.Getenv("CI") != "true" {
		t.Skip(err)
	}
	require.NoError(t, err)
	return path
}

func TestEachAlertFiresWhenItShould(t *testing.T) {
	out, err := exec.Command(program(t, "promtool"), "test", "rules", "testdata/alerts_test.yml").CombinedOutput()
	require.NoError(t, err, "%s", out)
}

// scrape starts a Prometheus that scrapes the shop and evaluates the alerts.
func scrape(t *testing.T, binary string, shop client) client {
	rules, err := filepath.Abs(alertsFile)
	require.NoError(t, err)
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "prometheus.yml"), fmt.Appendf(nil, `
global: {scrape_interval: 1s, evaluation_interval: 1s}
rule_files: [%q]
scrape_configs: [{job_name: shop, static_configs: [{targets: [%q]}]}]
`, rules, strings.TrimPrefix(shop.url, "http://")), 0o600))
	free, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, free.Close())

	server := exec.CommandContext(t.Context(), binary, "--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address="+free.Addr().String())
	server.Dir = dir
	require.NoError(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() })
	require.Eventually(t, func() bool {
		conn, err := net.Dial("tcp", free.Addr().String())
		return err == nil && conn.Close() == nil
	}, time.Minute, 100*time.Millisecond)
	return client{t, "http://" + free.Addr().String()}
}

func queries(t *testing.T) (all []string) {
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	data, err := os.ReadFile(dashboardFile)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &dashboard))
	variables := strings.NewReplacer("$saga", ".+", "$__rate_interval", "1m", "$__range", "1h")
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			all = append(all, variables.Replace(target.Expr))
		}
	}
	data, err = os.ReadFile(alertsFile)
	require.NoError(t, err)
	// Without its threshold an alert's query must have something to compare.
	for _, alert := range regexp.MustCompile(`(?m)expr: (?:absent\((.+)\)|(.+) > [\d.]+)$`).FindAllStringSubmatch(string(data), -1) {
		all = append(all, alert[1]+alert[2])
	}
	require.Equal(t, strings.Count(string(data), "expr:"), len(regexp.MustCompile(`(?m)expr: (absent\(.+\)|.+ > [\d.]+)$`).FindAll(data, -1)))
	return all
}

func TestEveryShippedQueryFindsDataInARealPrometheus(t *testing.T) {
	binary := program(t, "prometheus")
	shop, simulator := open(t, providertest.EConnectConfig{})
	prometheus := scrape(t, binary, shop)

	simulator.Inject(providertest.Fault{LoseReply: true})
	shop.settle("/orders", orderJSON("retried", "1"))
	shop.settle("/orders", orderJSON("retried", "1"))
	simulator.Inject(providertest.Fault{Reply: providertest.Reply{Status: 302}})
	shop.call("/orders", orderJSON("parked", "1"))

	order, deadline := 0, time.Now().Add(2*time.Minute)
	for _, query := range append(queries(t), `ALERTS{alertname="FolioRunParked"}`) {
		for {
			reply := prometheus.call("/api/v1/query?query="+url.QueryEscape(query), "")
			if strings.Contains(reply, `"value":`) && !strings.Contains(reply, `"NaN"`) {
				break
			}
			require.False(t, strings.HasPrefix(reply, "400") || time.Now().After(deadline), "%s\n%s", query, reply)
			order++ // rates need counters that move between scrapes
			shop.settle("/orders", orderJSON(fmt.Sprint(order), "1"))
			time.Sleep(200 * time.Millisecond)
		}
	}
	assert.NotContains(t, prometheus.call("/api/v1/rules", ""), `"health":"err"`)
}
