# Two TensorFlow workers count each other. The tensorflow plugin writes TF_CONFIG.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: tensorflow-count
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
                  ones = strategy.run(lambda: tf.constant(1.0))
                  print("workers:", strategy.reduce("SUM", ones, axis=None).numpy())
