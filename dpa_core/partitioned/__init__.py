"""The click model's counting and training, spread over a cluster. It knows no Spark."""
