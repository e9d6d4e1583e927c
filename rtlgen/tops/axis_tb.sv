  localparam int Bytes = ${stream_bytes};  // in a beat
  localparam int UploadBytes = ${upload_bytes};

  // Whether a byte, counted from the start of the first sample, is the last of its tensor.
  function automatic logic ends_input(int count);
    case (count % InputBytes + 1)
      ${input_ends}: return 1'b1;
      default: return 1'b0;
    endcase
  endfunction

  function automatic logic ends_output(int count);
    case (count % OutputBytes + 1)
      ${output_ends}: return 1'b1;
      default: return 1'b0;
    endcase
  endfunction

  logic aresetn = 1'b0, frame_error;
  logic s_axis_tvalid = 1'b0, s_axis_tready, s_axis_tlast;
  logic m_axis_tvalid, m_axis_tready = 1'b0, m_axis_tlast;
  logic s_cfg_tvalid = 1'b0, s_cfg_tready, s_cfg_tlast;
  logic [8*Bytes-1:0] s_axis_tdata, m_axis_tdata, s_cfg_tdata;
  logic [Bytes-1:0] s_axis_tkeep, m_axis_tkeep, s_cfg_tkeep;
  int offered = 0;

  ${top} #(.ImageFolder({Folder, "/weights"})) dut (.aclk(clk), .*);

  if (Bytes == 1) begin : gen_no_keep
    assign m_axis_tkeep = '1;
  end

  if (UploadBytes > 0) begin : gen_upload
    localparam UploadFile = {Folder, "/upload.mem"};
    logic [7:0] upload[UploadBytes];
    int uploaded = 0;

    bt_image_check #(.Image(UploadFile), .Depth(UploadBytes)) u_check ();
    initial $readmemh(UploadFile, upload);

    always @(posedge clk) begin
      if (aresetn && (s_cfg_tready || !s_cfg_tvalid)) begin
        for (int n = 0; n < Bytes; n++) begin
          s_cfg_tkeep[n]      <= uploaded + n < UploadBytes;
          s_cfg_tdata[8*n+:8] <= uploaded + n < UploadBytes ? upload[uploaded+n] : '0;
        end
        s_cfg_tvalid <= uploaded < UploadBytes;
        s_cfg_tlast  <= uploaded + Bytes >= UploadBytes;
        if (uploaded < UploadBytes) uploaded <= uploaded + Bytes;
      end
    end
  end

  // The samples go back to back, with random stalls on both sides.
  always @(posedge clk) begin : send
    int count;
    logic ended;
    if (aresetn && (s_axis_tready || !s_axis_tvalid)) begin
      s_axis_tvalid <= 1'b0;
      if (offered < Samples * InputBytes && $urandom_range(3) != 0) begin
        count = offered;
        ended = 1'b0;
        for (int n = 0; n < Bytes; n++) begin
          s_axis_tkeep[n]      <= !ended;
          s_axis_tdata[8*n+:8] <= ended ? 8'($urandom) : u_vectors.inputs[count];
          if (!ended) begin
            ended = ends_input(count);
            count++;
          end
        end
        s_axis_tvalid <= 1'b1;
        s_axis_tlast  <= ended;
        offered       <= count;
      end
    end
  end

  always @(posedge clk) begin : receive
    int count;
    logic ended;
    m_axis_tready <= $urandom_range(3) != 0;
    if (m_axis_tvalid && m_axis_tready) begin
      if (received == Samples * OutputBytes) $fatal(1, "sent more than the outputs");
      count = received;
      ended = 1'b0;
      for (int n = 0; n < Bytes; n++) begin
        if (m_axis_tkeep[n] !== !ended) $fatal(1, "wrong TKEEP at output byte %0d", count);
        if (!ended) begin
          u_vectors.check(count / OutputBytes, count % OutputBytes, m_axis_tdata[8*n+:8]);
          ended = ends_output(count);
          count++;
        end
      end
      if (m_axis_tlast !== ended) $fatal(1, "wrong TLAST at output byte %0d", count - 1);
      received <= count;
    end
    if (aresetn && frame_error !== 1'b0) $fatal(1, "raised frame_error");
  end

  task automatic run_samples();
    repeat (2) @(negedge clk);
    aresetn = 1'b1;
    wait (received == Samples * OutputBytes);
    repeat (32) @(negedge clk);
  endtask
