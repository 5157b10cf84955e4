// The type of a dashboard file with the panels that ours uses. tooling.rs appends the file.
import type { Dashboard, DataQuery, FieldConfig, FieldConfigSource, Panel } from "@grafana/schema";
import type * as BarGauge from "@grafana/schema/dist/esm/raw/composable/bargauge/panelcfg/x/BarGaugePanelCfg_types.gen";
import type * as Stat from "@grafana/schema/dist/esm/raw/composable/stat/panelcfg/x/StatPanelCfg_types.gen";
import type * as TimeSeries from "@grafana/schema/dist/esm/raw/composable/timeseries/panelcfg/x/TimeSeriesPanelCfg_types.gen";

/** As JSON spells it: an enum is its text, and Grafana fills in what is left out. */
type Json<T> = T extends string ? `${T}` : T extends object ? { [Key in keyof T]?: Json<T[Key]> } : T;

type PanelOf<Type, Options, Custom = never> = { type: Type } & Json<
  Omit<Panel, "type" | "options" | "fieldConfig" | "targets"> & {
    options: Options;
    fieldConfig: Omit<FieldConfigSource, "defaults"> & { defaults: Omit<FieldConfig, "custom"> & { custom: Custom } };
    targets: (DataQuery & { expr: string; legendFormat: string; instant: boolean })[];
  }
>;

type Shipped = Json<Omit<Dashboard, "panels">> & {
  panels: (
    | PanelOf<"timeseries", TimeSeries.Options, TimeSeries.FieldConfig>
    | PanelOf<"stat", Stat.Options>
    | PanelOf<"bargauge", BarGauge.Options>
  )[];
};
