package saga

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga/driver"
	"github.com/folio/folio/saga/internal/codec"
	"github.com/folio/folio/saga/internal/observe"
	"github.com/folio/folio/saga/internal/records"
)

const (
	maxName    = 128 // bytes in the name of a saga, step, table, signal or tenant
	maxNesting = 16  // of fan-outs and of children
	maxCrashes = 20  // of one run's process without progress
	maxLabels  = 16
)

type tenantContext struct{}

// WithTenant returns a context in which every call of this package concerns
// that tenant. Tenants share nothing: not runs, keys, sequences or records.
// The default tenant is "".
func WithTenant(ctx context.Context, tenant string) context.Context {
	return context.WithValue(ctx, tenantContext{}, tenant)
}

// TenantFrom returns the tenant of a context. In a step, that is the run's.
func TenantFrom(ctx context.Context) string {
	tenant, _ := ctx.Value(tenantContext{}).(string)
	return tenant
}

// SpanKey returns, in a step, the run's business key as spans show it, for the
// attribute telemetry.Key of spans that the step makes. See Config.RedactKey.
func SpanKey(ctx context.Context) string { return observe.Key(ctx) }

func tenantOf(ctx context.Context) (string, error) {
	tenant := TenantFrom(ctx)
	return tenant, driver.CheckText("tenant", tenant, maxName)
}

func refOf(ctx context.Context, saga string, key keys.Key) (Ref, error) {
	tenant, err := tenantOf(ctx)
	if err != nil {
		return Ref{}, err
	}
	if err := checkName("saga", saga); err != nil {
		return Ref{}, err
	}
	if err := key.Err(); err != nil {
		return Ref{}, fmt.Errorf("saga %s: %w", saga, err)
	}
	return Ref{Tenant: tenant, Saga: saga, Key: key.String()}, nil
}

func checkName(what, name string) error {
	if strings.TrimSpace(name) == "" {
		return fmt.Errorf("saga: a %s has no name", what)
	}
	return driver.CheckText(what+" name", name, maxName)
}

func encodeResult[T any](v T) ([]byte, error) {
	data, err := codec.Encode(v)
	return data, cmp.Or(err, records.CheckSize("it", data))
}
