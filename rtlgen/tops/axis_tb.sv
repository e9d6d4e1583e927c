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
  logic [7:0] s_axis_tdata, m_axis_tdata;
  int offered = 0;

  ${top} #(.ImageFolder({Folder, "/weights"})) dut (.aclk(clk), .*);

  // The samples go back to back, with random stalls on both sides.
  always @(posedge clk) begin
    if (aresetn && (s_axis_tready || !s_axis_tvalid)) begin
      s_axis_tvalid <= 1'b0;
      if (offered < Samples * InputBytes && $urandom_range(3) != 0) begin
        s_axis_tvalid <= 1'b1;
        s_axis_tdata  <= u_vectors.inputs[offered];
        s_axis_tlast  <= ends_input(offered);
        offered       <= offered + 1;
      end
    end
  end

  always @(posedge clk) begin
    m_axis_tready <= $urandom_range(3) != 0;
    if (m_axis_tvalid && m_axis_tready) begin
      if (received == Samples * OutputBytes) $fatal(1, "sent more than the outputs");
      if (m_axis_tlast !== ends_output(received)) $fatal(1, "wrong TLAST on beat %0d", received);
      u_vectors.check(received / OutputBytes, received % OutputBytes, m_axis_tdata);
      received <= received + 1;
    end
    if (aresetn && frame_error !== 1'b0) $fatal(1, "raised frame_error");
  end

  task automatic run_samples();
    repeat (2) @(negedge clk);
    aresetn = 1'b1;
    wait (received == Samples * OutputBytes);
    repeat (32) @(negedge clk);
  endtask
