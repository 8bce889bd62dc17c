AWSTemplateFormatVersion: "2010-09-09"
Description: Sensorday's table, image bucket, and the policy that the service runs under.

Resources:
  Table:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      PointInTimeRecoverySpecification:
        PointInTimeRecoveryEnabled: true
      KeySchema:
        - {AttributeName: pk, KeyType: HASH}
        - {AttributeName: dataId, KeyType: RANGE}
      AttributeDefinitions:
        - {AttributeName: dataId, AttributeType: S}
        - {AttributeName: fleet, AttributeType: S}
        - {AttributeName: group, AttributeType: S}
        - {AttributeName: pk, AttributeType: S}
        - {AttributeName: seen, AttributeType: S}
      # Only device items have these keys. Readings are in no index.
      GlobalSecondaryIndexes:
        - IndexName: fleet-by-seen
          KeySchema:
            - {AttributeName: fleet, KeyType: HASH}
            - {AttributeName: seen, KeyType: RANGE}
          Projection: {ProjectionType: KEYS_ONLY}
        - IndexName: group-by-seen
          KeySchema:
            - {AttributeName: group, KeyType: HASH}
            - {AttributeName: seen, KeyType: RANGE}
          Projection: {ProjectionType: KEYS_ONLY}
        - IndexName: group-by-id
          KeySchema:
            - {AttributeName: group, KeyType: HASH}
            - {AttributeName: dataId, KeyType: RANGE}
          Projection: {ProjectionType: KEYS_ONLY}

  Bucket:
    Type: AWS::S3::Bucket
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      PublicAccessBlockConfiguration:
        BlockPublicAcls: true
        IgnorePublicAcls: true
        BlockPublicPolicy: true
        RestrictPublicBuckets: true
      # Lets a page's script follow a picture's link, which is still signed.
      CorsConfiguration:
        CorsRules:
          - {AllowedMethods: [GET], AllowedOrigins: ["*"], AllowedHeaders: ["*"]}
      OwnershipControls:
        Rules:
          - ObjectOwnership: BucketOwnerEnforced
      BucketEncryption:
        ServerSideEncryptionConfiguration:
          - ServerSideEncryptionByDefault: {SSEAlgorithm: AES256}

  BucketPolicy:
    Type: AWS::S3::BucketPolicy
    Properties:
      Bucket: !Ref Bucket
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: OnlyOverTls
            Effect: Deny
            Principal: "*"
            Action: s3:*
            Resource:
              - !Sub ${Bucket.Arn}
              - !Sub ${Bucket.Arn}/*
            Condition:
              Bool: {"aws:SecureTransport": "false"}

  ServicePolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: What sensorday serve, backup and restore call, and nothing more.
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: Items
            Effect: Allow
            Action:
              - dynamodb:BatchGetItem
              - dynamodb:BatchWriteItem
              - dynamodb:DeleteItem
              - dynamodb:DescribeTable
              - dynamodb:GetItem
              - dynamodb:Query
              - dynamodb:UpdateItem
            Resource: !Sub ${Table.Arn}
          - Sid: Indexes
            Effect: Allow
            Action: ["dynamodb:Query"]
            Resource: !Sub ${Table.Arn}/index/*
          - Sid: Images
            Effect: Allow
            Action: ["s3:DeleteObject", "s3:GetObject", "s3:PutObject"]
            Resource: !Sub ${Bucket.Arn}/images/*
          # HeadBucket needs this, and without it S3 answers 403 instead of 404 for an absent image.
          - Sid: Bucket
            Effect: Allow
            Action: ["s3:ListBucket"]
            Resource: !Sub ${Bucket.Arn}

Outputs:
  Table:
    Description: The value for SENSORDAY_TABLE.
    Value: !Ref Table
  Bucket:
    Description: The value for SENSORDAY_BUCKET.
    Value: !Ref Bucket
  ServicePolicy:
    Description: Attach this to the role that the service runs under.
    Value: !Ref ServicePolicy
