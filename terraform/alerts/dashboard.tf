resource "google_monitoring_dashboard" "backlog" {
  project = var.project

  # Written as the API returns it (columns as text, no default left out), so that a second plan is empty.
  dashboard_json = jsonencode({
    displayName = "CDC backlog: ${var.migration}"
    labels      = { migration = var.migration }
    gridLayout = {
      columns = "2"
      widgets = [for chart in local.definitions.charts : {
        title = chart.title
        xyChart = {
          dataSets = [for watched in local.subscriptions : {
            plotType   = "LINE"
            targetAxis = "Y1"
            timeSeriesQuery = {
              timeSeriesFilter = {
                filter = templatestring(local.definitions.series, { project = var.project, type = watched.type, ids = watched.ids, metric = chart.metric, only = "" })
                aggregation = {
                  alignmentPeriod    = "60s"
                  perSeriesAligner   = "ALIGN_${chart.align}"
                  crossSeriesReducer = "REDUCE_${chart.reduce}"
                  groupByFields      = ["resource.label.subscription_id"]
                }
              }
            }
          }]
        }
      }]
    }
  })
}
