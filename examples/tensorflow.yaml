# Two TensorFlow workers take one training step together. The tensorflow plugin writes TF_CONFIG.
# They pull a weight towards 1 and 2, so both end with 1.5.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: tensorflow-step
spec:
  plugins:
    tensorflow: []
  policies:
    - events: [PodFailed, PodEvicted]
      action: RestartJob
  tasks:
    - name: worker
      replicas: 2
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: tensorflow
              image: tensorflow/tensorflow:2.17.0
              resources:
                requests: {cpu: 500m, memory: 1Gi}
              command:
                - python
                - -c
                - |
                  import tensorflow as tf

                  strategy = tf.distribute.MultiWorkerMirroredStrategy()
                  with strategy.scope():
                      weight, sgd = tf.Variable(0.0), tf.keras.optimizers.SGD(0.5)

                  @tf.function
                  def step(target):
                      with tf.GradientTape() as tape:
                          loss = (weight - target) ** 2 / strategy.num_replicas_in_sync
                      sgd.apply_gradients([(tape.gradient(loss, weight), weight)])

                  strategy.run(step, [strategy.cluster_resolver.task_id + 1.0])
                  print("weight:", weight.numpy())
