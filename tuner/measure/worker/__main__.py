from tuner.measure.worker.server import Worker, serve

serve(Worker())
